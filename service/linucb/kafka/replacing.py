"""Replaces the sums of a running model, between a snapshot that undoes it and one of the result."""

from contextlib import closing
from typing import NamedTuple

from linucb.bandit.arms import Arms
from linucb.bandit.modelfile import ModelFile
from linucb.failures import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.following import Follower
from linucb.kafka.restoring import restore
from linucb.kafka.store import Store
from linucb.loop.model import Model
from linucb.loop.updates import Replace


class Replaced(NamedTuple):
    undo_version: int
    version: int


def replace_model(cluster: Cluster, shown: Model, source: Arms, *, with_catalogue: bool) -> Replaced:
    """`shown` is the model that the operator agreed to replace. Until the last write but one, nothing changes."""
    store, policy, model = Store(cluster), cluster.settings.policy, restore(cluster)
    if model.state.replacements != shown.state.replacements:
        raise Failure("someone else has just replaced the model, so nothing was changed; run the command again")
    undo = store.write(model.to_file(policy), "undo", model.version)
    imported = store.write(ModelFile(source, policy), "import", model.version)
    with closing(Follower(cluster, model)) as follower:
        follower.commit(Replace(imported.name, with_catalogue))
    model = follower.model
    # A later rebuild can start from this one, and so need not undo the replacement.
    store.write(model.to_file(policy), "result", model.version)
    return Replaced(undo.version, {name: version for version, name in model.state.replacements}[imported.name])
