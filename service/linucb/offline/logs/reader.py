"""Reads a log as batches of impressions, which the service's own feature code checks and encodes.

Only one batch is in memory. A bad row stops the reading unless `skip_bad` is set, and every row that is left
out is counted.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from linucb.errors import Failure
from linucb.offline.logs.batch import LogBatch
from linucb.offline.logs.parser import Parser, fields_for
from linucb.offline.tables.chunk import Chunk
from linucb.offline.tables.delimited import EXPORT_MARK
from linucb.offline.tables.reader import NoHeader, read_chunks
from linucb.settings.rules import Rules

__all__ = ["LogBatch", "arm_spans", "arms_in", "read_log"]

_FAULTS_SHOWN = 10


def read_log(
    path: Path, rules: Rules, *, skip_bad: bool = False, title: str = "Reading", notes: Counter[str] | None = None
) -> Iterator[LogBatch]:
    """Yields non-empty batches, or raises Failure if the log has none. `title` labels the progress bar.

    Once the log has been read, what was left out or assumed is added to `notes`, or else printed on standard error.
    """
    parser, console = Parser(rules), Console(stderr=True)
    bad = good = 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=None)
        for chunk in _chunks(path, rules, parser.wanted):
            batch = parser.batch(chunk) if chunk.lines else None
            shown = chunk.messages()[: max(_FAULTS_SHOWN - bad, 0)]
            if shown and not skip_bad:
                raise Failure("\n".join([*shown, "Mend the log, or leave such rows out with --skip-bad-rows."]))
            sys.stderr.writelines(f"warning: {message}\n" for message in shown)
            bad += len(chunk.faults)
            if batch:
                good += len(batch)
                yield batch
            if chunk.done is not None:
                progress.update(task, total=1, completed=chunk.done)
    parser.check_columns_were_seen()
    parser.notes["bad rows were left out"] = bad
    if notes is None or not good:
        sys.stderr.writelines(f"note: {count:,} {note}\n" for note, count in (+parser.notes).items())
    else:
        notes.update(+parser.notes)
    if not good:
        raise Failure(f"{path} holds no impressions")


def arms_in(path: Path, rules: Rules) -> list[str]:
    """Returns the arms of the settings, and those that the log shows outside a holdout."""
    return sorted({*rules.arms, *arm_spans(path, rules)})


def arm_spans(path: Path, rules: Rules) -> dict[str, tuple[int, int]]:
    """Returns the first and the last of `LogBatch.lines` that show each arm outside a holdout.

    It is a quick pass, which leaves bad rows to `read_log`.
    """
    firsts, lasts = dict[str, int](), dict[str, int]()
    for chunk in _chunks(path, rules, [rules.fields.arm, "arm", "group", EXPORT_MARK]):
        arms = (chunk.cells(fields_for(chunk, rules).arm) or chunk.cells_or_empty("arm")).ids()
        rows = zip(arms, chunk.lines, chunk.cells_or_empty("group").values, strict=True)
        shown = [(arm, chunk.lines_before + line) for arm, line, group in rows if arm and group != "holdout"]
        lasts.update(shown)
        firsts.update((arm, line) for arm, line in dict(reversed(shown)).items() if arm not in firsts)
    return {arm: (firsts[arm], last) for arm, last in lasts.items()}


def _chunks(path: Path, rules: Rules, wanted: Collection[str]) -> Iterator[Chunk]:
    try:
        yield from read_chunks(path, [rules.fields.arm, rules.fields.reward, "arm", "reward"], wanted)
    except NoHeader as error:
        raise Failure(f"{error}. Name the log's columns under [fields]") from None
