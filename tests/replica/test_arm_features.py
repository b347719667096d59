"""Named arm features on a real broker, from the arms topic to every replica's model."""

from contextlib import closing

import numpy as np
import orjson

from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.loading import load_settings
from tests.support.deployment import Deployment
from tests.support.waiting import until

NAMED = {"price": {"type": "number", "min": 0, "max": 100}, "embedding": {"type": "vector", "size": 4096}}


def test_arms_that_came_before_their_declaration_take_it_and_keep_what_they_learned(broker, tmp_path):
    with closing(Deployment(broker, tmp_path)) as service:
        service.create("arms", 1, {"cleanup.policy": "compact"})
        embeddings = np.random.default_rng(0).normal(size=(300, 4096)).round(2).tolist()  # too many for one update
        for arm, embedding in enumerate(embeddings):
            record = {"arm": arm, "features": {"price": 75, "embedding": embedding}, "ends_at": "2100-01-01"}
            service.producer.produce(service.topic("arms"), orjson.dumps(record), str(arm))
        assert service.producer.flush(30) == 0
        earlier, cluster = service.start(), Cluster(load_settings(service.config()))
        service.reward(service.ask(candidates=["7"]))
        until(lambda: restore(cluster).state.clicks)

        service.start(arm_features={"named": NAMED})
        model = restore(cluster)
        until(lambda: earlier.metric("model_version") >= model.version)
        table, arm = model.arms, model.arms.index["7"]
        assert np.count_nonzero(table.features[:, table.encoder.spans["price"]] == 0.5) == 300
        assert np.corrcoef(table.entry(arm).features["embedding"], embeddings[7])[0, 1] > 0.999
        assert table.sums.c[arm].any()
        assert service.ask(candidates=["7"])["arm"] == "7"
