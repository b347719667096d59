"""Proposes where a context keeps its fields, and which of its other fields are features."""

from os.path import commonprefix

from linucb.admin.proposal.columns import USER_ID, Columns, items_of, likeliest, named_like, numbers_in, of_type
from linucb.admin.proposal.event_types import EventType
from linucb.admin.proposal.features import propose_features, usual_length
from linucb.admin.proposal.proposal import Proposal
from linucb.events import Context

_ARM_LISTS = {
    "candidates": (r"(.*_)?candidates?(_ids)?", r"(.*_)?(arms|eligible)(_ids)?"),
    "exclude": (r"(.*_)?excluded?(_ids)?",),
    "baseline": (r"(.*_)?baseline(_ids)?",),
}
_LONGEST_PLAIN_LIST = 64  # a longer list of numbers is taken for an embedding


def propose_contexts(proposal: Proposal, contexts: EventType, id_path: str | None) -> None:
    """Call it after the rewards have been proposed, so that a flat log's reward and arm are not taken for features."""
    columns, fields = contexts.columns, proposal.tables["fields"]
    lists = [path for path, values in of_type(columns, list).items() if all(map(_is_arm, items_of(values)))]
    found = {name: likeliest(names, lists) for name, names in _ARM_LISTS.items()}
    users = named_like(USER_ID, of_type(columns, str, int))
    found |= {"event_id": id_path, "user_id": next(iter(users), None)}
    fields |= {name: path for name, path in found.items() if path}
    proposal.tables["contexts"]["when"], proposal.tables["topics"]["contexts"] = contexts.when, contexts.source.topic
    if not id_path:
        proposal.doubts.append("No field looks like an id that each context has to itself: set fields.event_id.")
    if not found["candidates"]:
        proposal.doubts.append("The contexts name no candidates, so they are refused until you set or import arms.")
    if "count" in columns:
        proposal.doubts.append("`count` is read as how many arms to rank; if it is not that, set fields.count.")
    proposal.left_out |= dict.fromkeys(users, "the user's id")
    taken = {*users, *fields.values(), *Context.__struct_fields__} - {"features"}
    _propose_features(proposal, {path: values for path, values in columns.items() if path not in taken})


def _propose_features(proposal: Proposal, columns: Columns) -> None:
    if any(path.partition(".")[0] == "features" for path in columns):
        columns = {path: values for path, values in columns.items() if path.partition(".")[0] == "features"}
    named, left_out = propose_features(columns)
    proposal.left_out |= left_out
    if plain := _plain_list(columns, list(named)):
        proposal.tables["fields"]["features"] = plain
        proposal.tables["features"]["dimension"] = usual_length(columns[plain])
        proposal.left_out.pop(plain, None)
    elif named:
        root = commonprefix(list(named)).rpartition(".")[0]  # noqa: RUF071 (these are not file paths)
        proposal.tables["fields"]["features"] = root or "."
        inside = {path.removeprefix(f"{root}.") if root else path: named[path] for path in sorted(named)}
        proposal.tables["features"]["named"] = inside
    else:
        proposal.doubts.append("No field looks like a feature: declare some under [features.named].")


def _plain_list(columns: Columns, features: list[str]) -> str | None:
    """Returns the path of a list of numbers that holds all the features, if there is one."""
    for path, values in of_type(columns, list).items():
        is_alone = features in ([], [path]) and usual_length(values) <= _LONGEST_PLAIN_LIST
        if (is_alone or path == "features") and numbers_in(items_of(values)):
            return path
    return None


def _is_arm(item: object) -> bool:
    return isinstance(item, str | int) or (isinstance(item, dict) and "arm" in item)
