"""`log export`, `train` and `features fit` beside a running service, on a real broker."""

import numpy as np
import orjson

from linucb import Bandit
from tests.support.waiting import until

ARMS = ["a", "b", "=c"]


def succeeded(run):
    assert run.returncode == 0, run.stderr
    return run.stdout


def send_traffic(service, count):
    """Rankings, with rewards of every kind. Returns how many impressions were cancelled."""
    draw, rewards = np.random.default_rng(0), []
    for nth, x in enumerate(draw.random((count, 6)).tolist()):
        context = {"event_id": f"e{nth}", "features": x, "count": 2}
        service.producer.produce(service.topic("contexts"), orjson.dumps(context))
    service.producer.flush()
    for nth in range(0, count, 4):
        arm = service.answer(f"e{nth}")["ranking"][draw.integers(2)]["arm"] if nth < 200 else ARMS[nth % 3]
        rewards.append({"event_id": f"e{nth}", "arm": arm, "reward": draw.choice([1, 0.5, 0, -1]).item()})
        service.producer.produce(service.topic("rewards"), orjson.dumps(rewards[-1]))
    service.producer.flush()
    until(lambda: service.metric("rewards_total") == len(rewards) and service.metric("impressions_total") == 2 * count)
    return service.metric("rewards_total", outcome="cancelled")


def test_a_live_run_exported_and_trained_is_the_live_model(deploy, tmp_path):
    service = deploy(arms=ARMS, policy={"position_weights": [1, 0.6], "epsilon": 0.1})
    service.start()
    cancelled = send_traffic(service, 2000)

    closed = orjson.loads(succeeded(service.run("log", "export", tmp_path / "closed.csv", "--json")))
    assert (closed["impressions"], closed["left_out"]["open"]) == (0, 4000)
    log, model = tmp_path / "log.parquet", tmp_path / "model"
    counts = orjson.loads(succeeded(service.run("log", "export", log, "--open", "--since", "1h", "--json")))
    assert (counts["impressions"], counts["left_out"]["cancelled"]) == (4000 - cancelled, cancelled) and cancelled

    live = service.model()["arms"]
    clicks = sum(arm["clicks"] for arm in live.values())
    summary = succeeded(service.run("train", log, "--output", model))
    assert f"3 arms, {counts['impressions']:,} impressions, {clicks} clicks" in summary
    for arm in ARMS:
        assert np.allclose(Bandit.load(model).theta(arm), live[arm]["theta"], rtol=0, atol=1e-12)


def test_a_fitted_reduction_is_served_exported_and_binding(deploy, tmp_path):
    X = np.random.default_rng(0).random((200, 6))
    rows = [f"a,{int(x[0] > 0.5)},{','.join(map(str, x))}\n" for x in X]
    (tmp_path / "old.csv").write_text("arm,reward,x0,x1,x2,x3,x4,x5\n" + "".join(rows))
    file = tmp_path / "reduction.json"
    service = deploy(features={"reduction": str(file)})
    fit = ["features", "fit", tmp_path / "old.csv", "--dimension", 3, "--method", "clusters", "--output", file]
    succeeded(deploy().run(*fit))
    service.start()
    live = service.train("a")["arms"]["a"]["theta"]

    succeeded(service.run("log", "export", tmp_path / "log.csv", "--open"))
    succeeded(service.run("train", tmp_path / "log.csv", "--output", tmp_path / "model"))
    assert len(live) == 3 and np.allclose(Bandit.load(tmp_path / "model").theta("a"), live)

    file.write_bytes(orjson.dumps(orjson.loads(file.read_bytes()) | {"offsets": [0, 0]}))
    refused = service.run("serve")
    assert refused.returncode == 2 and "the layout cannot change" in refused.stderr


def test_an_unreadable_time_or_an_output_over_the_log_is_misuse(deploy, tmp_path):
    (log := tmp_path / "log.csv").write_text("arm,reward\n")
    for arguments, cause in [
        (["log", "export", log, "--since", "01/02/2026"], "--since is '01/02/2026'"),
        (["train", log, "--output", log], "the log itself"),
    ]:
        refused = deploy().run(*arguments)
        assert refused.returncode == 2 and cause in refused.stderr
    assert log.read_text() == "arm,reward\n"
