import json
import random
import re
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linucb.admin.proposal.event_types import Source
from linucb.admin.proposal.proposal import Proposal
from linucb.admin.proposal.streams import Streams
from linucb.bandit.features.encoder import Encoder
from linucb.cli.init import init, settings_text
from linucb.core.codec.json_codec import JsonCodec
from linucb.errors import Misuse
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings


def visits(count=200):
    chance = random.Random(0)
    for number in range(count):
        user = {
            "userId": 9000 + number // 2,
            "email": f"reader{number}@example.com",
            "age": 10**5 if number == 3 else chance.randint(18, 80),
            "spend": f"{chance.random():.2f}",
            "device": chance.choice(["ios", "web", None]),
            "geo": {"city": f"city-{chance.randrange(40)}", "zip": chance.choice([10115, 20095])},
            "subscriber": chance.random() < 0.5,
            "interests": chance.sample(["art", "food", "sport"], 2),
        }
        yield {"request": {"id": f"r{number}", "sentAt": 1.8e12 + number}, "user": user, "eligibleArms": ["a", "b"]}


CLICKS = [{"id": f"c{n}", "origin": f"r{n}", "payload": {"clicked": n > 2, "articleId": "a"}} for n in range(9)]


def settings_for(contexts, rewards=()):
    sources = [Source(None, contexts), Source(None, rewards, holds_rewards=True)]
    return settings_text(Streams([each for each in sources if each.events]).propose(), {})[1]


def saved(path, events):
    path.write_text("\n".join(map(json.dumps, events)))
    return path


def test_the_proposed_settings_read_every_sample_and_leave_out_ids_and_times(tmp_path):
    config, contexts = tmp_path / "linucb.toml", list(visits())
    init(saved(tmp_path / "contexts", contexts), config, saved(tmp_path / "rewards", CLICKS))
    settings, text = load_settings(config), config.read_text()
    kinds = {name: feature.type for name, feature in settings.features.named.items()}
    assert kinds == {
        **dict.fromkeys(["age", "spend"], "number"),
        **dict.fromkeys(["device", "geo.city", "geo.zip"], "category"),
        "subscriber": "boolean",
        "interests": "categories",
    }
    named = settings.features.named
    assert named["age"].max <= 80 and named["device"].values == ("ios", "web") and named["geo.city"].buckets
    assert "user.userId (the user's id)" in text and "example.com" not in text

    read, refused = JsonCodec(settings).decode_contexts([json.dumps(each).encode() for each in contexts])
    assert not refused and (read[5].event_id, read[5].candidates) == ("r5", ["a", "b"])
    assert not Encoder(settings.features)([context.features for context in read])[1].refusals
    clicks = JsonCodec(settings).decode_rewards([json.dumps(CLICKS[5]).encode()])
    assert [column.tolist() for column in clicks[:3]] == [["r5"], ["a"], [1]]


def test_contexts_and_rewards_in_one_file_are_told_apart():
    assert settings_for([*visits(), *CLICKS]) == settings_for(list(visits()), CLICKS)


def test_a_flat_log_never_has_its_reward_or_arm_among_the_features():
    rows = [{"id": n, "hour": n % 24, "item": f"i{n % 3}", "click": n % 2} for n in range(50)]
    settings = settings_for(rows)
    assert (list(settings.features.named), settings.fields.features, settings.fields.reward) == (["hour"], ".", "click")


def test_a_users_id_is_never_the_events():
    pages = [{"userId": f"u{n}", "anonymousId": f"a{n}", "messageId": f"m{n}", "age": n} for n in range(30)]
    fields = settings_for(pages).fields
    assert (fields.event_id, fields.user_id) == ("messageId", "anonymousId")
    assert settings_for([{"user": {"id": n, "age": n}} for n in range(30)]).fields.event_id == "event_id"


def test_only_the_new_row_of_a_change_event_gives_features():
    changes = [
        {"before": None, "after": {"id": n, "age": 20 + n}, "source": {"lsn": 88 * n}, "op": "cu"[n % 9 == 0]}
        for n in range(30)
    ]
    settings = settings_for(changes)
    assert (list(settings.features.named), settings.contexts.when) == (["age"], {"op": ("c",)})
    assert (settings.fields.event_id, settings.fields.features) == ("after.id", "after")


def test_a_number_that_is_once_not_available_is_kept():
    settings = settings_for([{"id": n, "income": 1500.5 * n or "n/a"} for n in range(24)])
    assert settings.features.named["income"].type == "number"


def test_numbers_mixed_with_words_that_the_service_refuses_are_left_out():
    settings = settings_for([{"id": n, "age": n, "income": 1500.5 * (n % 30) or "unknown"} for n in range(60)])
    assert list(settings.features.named) == ["age"]


def test_names_addresses_and_urls_are_no_features():
    texts = ["firstName", "user_ipaddress", "useragent", "page_url"]
    settings = settings_for([{"id": n, "age": n} | dict.fromkeys(texts, f"text {n % 20}") for n in range(60)])
    assert list(settings.features.named) == ["age"]


def tried(*sources):
    """Returns the proposed settings, their doubts, and how many were answered, credited, skipped and refused."""
    proposal = (streams := Streams(sources)).propose()
    trial = streams.try_out(settings := settings_text(proposal, {})[1])
    return settings, " ".join(proposal.doubts), (trial.answered, trial.credited, trial.skipped, len(trial.refusals))


def typed(*names, **fields):
    return [{"event_name": name, "request_id": f"r{n}", "age": n, **fields} for name in names for n in range(10)]


def test_only_clicks_purchases_and_impressions_are_rewards():
    others = typed("add_payment_info", "order.shipped", "Product Viewed", "select_item", item_id="a")
    settings, _, counts = tried(Source("all", typed("page_view") + others + typed("view_item_list", itemIds=[1, 2])))
    events = [(*each.when["event_name"], each.each, each.arm, each.value) for each in settings.rewards.events]
    assert events == [("select_item", None, "item_id", 1), ("view_item_list", "itemIds", ".", 0)]
    assert counts == (10, 30, 30, 0)


def test_a_page_is_named_by_the_entity_that_its_events_share():
    kinds = [("page_view", "page_view"), *[("page_ping", "page_ping")] * 2, ("unstruct", "link_click")]
    events = [
        {"event": kind, "event_name": name, "event_id": f"{n}-{nth}", "age": n, "web_page": [{"id": f"p{n}"}]}
        for n in range(10)
        for nth, (kind, name) in enumerate(kinds)
    ]
    settings, _, counts = tried(Source("enriched", events))
    assert (settings.fields.event_id, counts) == ("web_page.0.id", (10, 10, 20, 0))


def test_the_other_types_in_a_file_without_rewards_are_skipped():
    assert tried(Source(None, typed("page_view", "scroll")))[2] == (10, 0, 10, 0)


def test_a_second_type_that_rewards_name_is_pointed_out():
    pages = [{"type": "page" if n % 3 else "screen", "messageId": f"r{n}", "age": n} for n in range(10)]
    assert "Rewards name 'screen' too" in tried(Source("all", pages + typed("click")))[1]


def test_change_events_are_told_apart_by_their_topics():
    def changes(topic, ops, row):
        return Source(topic, [{"after": row(n), "source": {"lsn": n}, "op": op} for n in range(10) for op in ops])

    visits = changes("db.visits", "cu", lambda n: {"id": f"v{n}", "age": n})
    assert tried(changes("db.clicks", "c", lambda n: {"id": n, "visit": f"v{n}"}), visits)[2] == (10, 10, 10, 0)


def test_a_topic_that_no_filter_can_sort_still_gives_settings():
    assert "No field tells the contexts" in tried(Source("all", [*visits(), *CLICKS]))[1]


def test_a_feature_called_type_is_no_filter():
    settings = settings_for([{"id": n, "type": ["guest", "member"][n % 2]} for n in range(30)])
    assert (settings.contexts.when, settings.features.named["type"].values) == ({}, ("guest", "member"))


def test_an_embedding_is_a_feature_beside_the_others():
    named = settings_for([{"id": n, "age": n, "taste": [0.5 * n] + [0.1] * 383} for n in range(30)]).features.named
    assert (named["age"].type, named["taste"].type, named["taste"].size) == ("number", "vector", 384)


def test_a_catalogue_gives_arm_features_and_the_command_that_imports_it(tmp_path, capsys):
    rows = [f"p{n};Title {n};{['toys', 'food'][n % 2]};{n},50;active" for n in range(12)]
    (catalogue := tmp_path / "items.csv").write_text("\n".join(["Item ID;Title;Category;Price;Status", *rows]))
    init(config=tmp_path / "linucb.toml", catalogue=catalogue)
    settings = load_settings(tmp_path / "linucb.toml")
    named = settings.arm_features.named
    assert (list(named), named["Category"].values, named["Price"].max) == (
        ["Category", "Price"],
        ("food", "toys"),
        11.5,
    )
    assert settings.policy.model == "hybrid" and "--id-column 'Item ID'" in capsys.readouterr().out


def test_refused_samples_are_counted_with_their_cause(tmp_path, capsys):
    contexts = [{"event_id": n, "features": [0.1, n, 2][: 2 + (n > 2)]} for n in range(10)]
    rewards = [{"event_id": 5, "reward": 1}, {"event_id": 99, "reward": 1}, {"event_id": 6, "reward": -3}]
    init(saved(tmp_path / "contexts", contexts), tmp_path / "linucb.toml", saved(tmp_path / "rewards", rewards))
    said = capsys.readouterr().err
    assert "7 samples were answered, 1 rewards credited (1 more" in said and "0 samples skipped and 4 refused" in said
    assert "3 refused, such as: features has 2 values" in said


def test_a_list_of_numbers_gives_the_dimension_and_bare_clicks_a_default():
    settings = settings_for([{"event_id": n, "features": [0.1, n, 2]} for n in range(3)], [{"event_id": 1}])
    assert (settings.features.dimension, settings.features.named, settings.rewards.default) == (3, {}, 1)


def test_the_commented_defaults_are_the_real_ones():
    text = settings_text(Proposal(), {})[0].replace("# [features.named]", "").replace(" = { type", " is { type")
    uncommented = tomllib.loads(re.sub(r"(?m)^# (\w+ = .+)$", r"\1", text))
    assert uncommented["policy"]["alpha"] == "auto"
    assert Settings.model_validate(uncommented).model_dump() == Settings().model_dump()


KEYS = st.text(max_size=4) | st.sampled_from(["id", "features", "reward", "candidates", "a.b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), min_size=1, max_size=4))
def test_any_samples_give_valid_settings_and_their_text_sets_nothing(events):
    settings = settings_for(events)
    assert (settings.name, settings.kafka, settings.policy) == ("linucb", {}, Settings().policy)


def test_an_existing_file_is_kept_unless_forced(tmp_path):
    (config := tmp_path / "linucb.toml").write_text("mine")
    with pytest.raises(Misuse, match="--force"):
        init(None, config)
    assert config.read_text() == "mine"
    init(None, config, name="shop", force=True)
    assert load_settings(config).name == "shop"


def test_the_hand_tools_load_without_the_offline_extra(tmp_path):
    script = (
        "import sys; sys.modules.update(sklearn=None);"
        "import linucb.client, linucb.admin.arms; from linucb.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "init", saved(tmp_path / "samples", visits()), "--config", "-"]
    assert "age" in tomllib.loads(subprocess.check_output(command, text=True))["features"]["named"]
