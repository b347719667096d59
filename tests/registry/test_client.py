import sys
from contextlib import closing

import pytest
from confluent_kafka import Message

from linucb.errors import Failure, Misuse
from linucb.registry import decode_samples, open_registry, registry_problems
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings
from tests.support.registry import AVRO_REWARD, LocalRegistry


def test_properties_come_from_toml_variables_and_files(tmp_path, monkeypatch):
    with closing(LocalRegistry("me:hunter2")) as registry:
        value = registry.avro(AVRO_REWARD)({"event_id": "e", "reward": 1})
        (secret := tmp_path / "secret").write_text("me:hunter2\n")
        (path := tmp_path / "linucb.toml").write_text(f'[schema_registry]\nurl = "{registry.url}"\nmax.retries = 1')
        assert "refuses the credentials" in next(registry_problems(load_settings(path)))

        monkeypatch.setenv("LINUCB_SCHEMA_REGISTRY__BASIC_AUTH_USER_INFO_FILE", str(secret))
        settings = load_settings(path)
        assert list(registry_problems(settings)) == []
        assert decode_samples(settings, [Message(value=value)]) == [b'{"event_id":"e","reward":1.0}']
        assert "hunter2" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[schema_registry]\nurl = "me:hunter2@registry"', "url must be set"),
        ('[schema_registry]\nurl = "URL"\nbasic.auth.user.info = "hunter2"', "must be in the form"),
        ('[schema_registry]\nurl = "URL"\npasword = "hunter2"', "Unrecognized properties: pasword"),
        ('[schema_registry]\nurl = "URL"\ntimeout = "hunter2"', "timeout must be a number"),
        ('[schema_registry]\nurl = "URL"\nssl.ca.location = "hunter2"', "cannot be read"),
        ('schema_registry = "me:hunter2@registry"', "schema_registry"),
        ('[answers]\nformat = "avro"', "needs a url under"),
        ('[answers]\njson_topics = ["web"]', "not in topics.replies"),
    ],
)
def test_wrong_settings_are_named_without_their_values(registry, tmp_path, text, cause):
    (path := tmp_path / "linucb.toml").write_text(text.replace("URL", registry.url))
    with pytest.raises(Misuse, match=cause) as raised:
        open_registry(load_settings(path))
    assert "hunter2" not in str(raised.value)


def test_a_failed_request_does_not_quote_its_token(registry):
    bearer = {
        "credentials.source": "STATIC_TOKEN",
        "token": "hunter2\n",
        "logical.cluster": "c",
        "identity.pool.id": "p",
    }
    (problem,) = registry_problems(Settings(schema_registry={"url": registry.url, "bearer.auth": bearer}))
    assert "does not answer" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
@pytest.mark.parametrize("value", [b"\0\0\0\0\1abc", b"\1" * 20])
def test_only_the_registry_s_own_verdict_refuses_a_record(registry, status, value):
    registry.outage = status
    with pytest.raises(Failure, match=f"HTTP status {status}"):
        decode_samples(Settings(schema_registry={"url": registry.url}), [Message(value=value)])


def test_a_missing_extra_is_named(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "linucb.registry.schemas", None)
    with pytest.raises(Misuse, match=r"pip install 'linucb-service\[registry\]'"):
        open_registry(Settings(schema_registry={"url": registry.url}))
