"""Proposes named arm features from the rows of a catalogue file."""

from linucb.admin.proposal.columns import ARM, Events, are, columns_of, likeliest
from linucb.admin.proposal.features import propose_features
from linucb.admin.proposal.proposal import Proposal
from linucb.errors import Misuse
from linucb.events import Arm

_MOST_LISTED = 32
_ID = (r"arm", r"id", *ARM, r"(.*_)?(id|key|slug|code)")


def propose_arm_features(proposal: Proposal, rows: Events) -> str:
    """Returns the column that names the arms."""
    columns = {path.removeprefix("features."): values for path, values in columns_of(rows).items()}
    distinct = [path for path, values in columns.items() if len(set(map(str, values))) == len(rows)]
    if not (id_column := likeliest(_ID, distinct)):
        raise Misuse("no column of the catalogue looks like an id that each row has to itself; name one `arm`")
    texts = [path for path in distinct if path != id_column and are(columns[path], str)]
    taken = {id_column, *texts}
    others = {path: v for path, v in columns.items() if path not in taken and path.lower() not in Arm.__struct_fields__}
    named, left_out = propose_features(others, _MOST_LISTED)
    left_out |= dict.fromkeys(texts, "different for every arm")
    proposal.tables["arm_features"]["named"] = named
    proposal.left_out |= {f"the catalogue's {path}": reason for path, reason in left_out.items()}
    if not named:
        proposal.doubts.append("No column of the catalogue looks like a feature.")
    return id_column
