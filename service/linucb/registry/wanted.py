"""Says which parts of a record the settings read, so that the rest of a Protobuf message is never converted."""

from typing import NamedTuple

from linucb.events import Context, Reward
from linucb.settings.service import Settings
from linucb.settings.streams import RECORD

EVERYTHING = frozenset(".")


class Wanted(NamedTuple):
    paths: frozenset[str]
    nonzero: frozenset[str]  # the paths at which a zero can only mean that the field was not set

    def has(self, name: str) -> bool:
        return bool(self.inside(name).paths)

    def inside(self, name: str) -> "Wanted":
        """Returns what is wanted of one field, with paths that start there."""
        paths = EVERYTHING if self.paths & {".", name} else _below(name, self.paths)
        return Wanted(paths, _below(name, self.nonzero))


WHOLE = Wanted(EVERYTHING, frozenset())


def wanted_of(settings: Settings, role: str) -> Wanted:
    """Returns what is read of the records of "contexts", or else of any topic of rewards."""
    fields = settings.fields
    if role == "contexts":
        paths = {fields.path_of(name, is_reward=False) for name in Context.__struct_fields__}
        nonzero = {fields.count, fields.deadline_ms, fields.user_id}
        return Wanted(frozenset(paths | settings.contexts.when.keys()), frozenset(nonzero))
    names = Reward.__struct_fields__
    paths = set(names) if settings.rewards.events else {fields.path_of(name, is_reward=True) for name in names}
    for event in settings.rewards.events:
        named = (*event.when, event.each, event.event_id, event.arm, event.value)
        paths |= {path.removeprefix(RECORD) for path in named if isinstance(path, str)}
    return Wanted(frozenset(paths), frozenset())


def _below(name: str, paths: frozenset[str]) -> frozenset[str]:
    return frozenset(path.removeprefix(f"{name}.") for path in paths if path.startswith(f"{name}."))
