import pytest
from confluent_kafka import Producer

from linucb.errors import Misuse
from linucb.settings.loading import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"LINUCB_{name}", value)
        (tmp_path / "linucb.toml").write_text(text)
        return load_settings(tmp_path / "linucb.toml")

    return load


def test_variables_win_over_the_file_key_by_key(load):
    text = 'arms = ["a", 7]\n[policy]\nalpha = 2\nl2 = 3\n[kafka]\n"bootstrap.servers" = "file"\nlinger.ms = 5'
    settings = load(text, POLICY__ALPHA="0.5", KAFKA__BOOTSTRAP_SERVERS="variable:1", PORT="tcp://a-service:80")

    assert (settings.arms, settings.policy.alpha, settings.policy.l2) == (("a", "7"), 0.5, 3)
    assert {name: value.get_secret_value() for name, value in settings.kafka.items()} == {
        "bootstrap.servers": "variable:1",
        "linger.ms": "5",
    }


def test_topics_follow_the_name_unless_renamed(load):
    settings = load('name = "front"\n[topics]\ndead-letters = "bin"')
    assert [settings.topic("contexts"), settings.topic("dead-letters")] == ["front.contexts", "bin"]


def test_the_recommendations_topic_may_be_a_reply_topic(load):
    assert load('[topics]\nreplies = ["linucb.recommendations"]').topics.replies == ("linucb.recommendations",)


@pytest.mark.parametrize("kind", ["", "private.key.", "jwt.template."])
def test_librdkafkas_own_file_properties_are_passed_on(load, kind):
    name = f"sasl.oauthbearer.assertion.{kind}file"
    (given,) = load(f'[kafka]\n"{name}" = "/run/assertion"').kafka.items()
    assert (given[0], given[1].get_secret_value()) == (name, "/run/assertion")
    Producer({name: "/run/assertion", "log_level": 0})  # which refuses a name that it does not know


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("[policy]\nalpah = 1", {}, "policy.alpah: unknown setting; did you mean policy.alpha"),
        ("window_seconds = 1", {}, "did you mean rewards.window_seconds"),
        ("", {"POLICY_ALPHA": "1"}, "did you mean LINUCB_POLICY__ALPHA"),
        ("", {"POLICY__ALFA": "1"}, "did you mean policy.alpha"),
        ("[policy]\nl2 = 0", {}, "policy.l2: should be greater"),
        ("", {"POLICY__L2": "-1"}, "policy.l2: should be greater"),
        ('[policy]\nalpha = "high"', {}, "policy.alpha: .*number.*'auto'"),
        ('[features.named]\nage = { type = "number", min = 1 }', {}, "features.named.age.*max"),
        ('[features]\ndimension = 2\n[features.named]\nx = { type = "boolean" }', {}, "replace dimension"),
        ('[topics]\ncontexts = "events"', {"TOPICS__REWARDS": "events"}, "events is both the contexts and the rewards"),
        ('[topics]\ndead_letters = "linucb.journal"', {}, "both the dead-letters and the journal"),
        ('[topics]\nreplies = ["linucb.contexts"]', {}, "linucb.contexts is the contexts topic.*topics.replies"),
        ("[policy", {}, "cannot read the settings"),
    ],
)
def test_a_wrong_setting_is_named(load, text, variables, message):
    with pytest.raises(Misuse, match=message):
        load(text, **variables)
