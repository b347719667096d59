"""The settings of `linucb gateway`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, model_validator

from linucb.settings.section import Section

MAX_TIMEOUT_MS = 60_000


class Gateway(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """Where `linucb gateway` listens. Beyond loopback it needs a `token`."""
    port: int = Field(8000, ge=0, le=65_535)
    """0 takes any free port."""
    timeout_ms: int = Field(200, ge=1, le=MAX_TIMEOUT_MS)
    """How long a request waits for its recommendation, unless it has a `timeout_ms` of its own."""
    max_requests: int = Field(2000, ge=1)
    """How many requests of each kind may wait for Kafka at once. Further ones get their baseline, or 429."""
    token: SecretStr | None = None
    """The bearer token for recommendations and rewards."""
    token_file: Path | None = None
    """A file that holds `token`. Only the gateway reads it."""
    editor_token: SecretStr | None = None
    """The bearer token for editing arms. Without one, the gateway edits none."""
    editor_token_file: Path | None = None
    """A file that holds `editor_token`."""

    @model_validator(mode="before")
    @classmethod
    def _read_secrets(cls, given: Any) -> Any:
        """Accepts `token.file`, as under `[kafka]`. Any other value becomes text, so that no error repeats it."""
        if not isinstance(given, Mapping):
            return given
        table = dict(given)
        for name in ("token", "editor_token"):
            if isinstance(value := table.get(name), Mapping) and value.keys() == {"file"}:
                table[f"{name}_file"] = table.pop(name)["file"]
            elif isinstance(value, int | float):
                table[name] = str(value)
        return table
