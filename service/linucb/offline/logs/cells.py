from typing import Any


def as_id(value: Any) -> str:
    return str(value) if type(value) in (str, int) else ""
