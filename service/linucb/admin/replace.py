"""Replaces a running model, for an import, a rollback or a rebuild. It takes a snapshot before and after."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from linucb.admin.arms import publish
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.core.model.migration import migrated, with_catalogue_of
from linucb.core.model.model import Model
from linucb.core.model.updates import Replace, Rewind
from linucb.errors import Failure
from linucb.events import Arm
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.settings.policy import Policy


class Replaced(NamedTuple):
    undo_version: int
    version: int


def replace_model(
    cluster: Cluster, shown: Model, source: Arms | Model, *, with_catalogue: bool, edits: Sequence[Arm] = ()
) -> Replaced:
    """Replaces the running model with `source`. `shown` is the model that the operator saw when confirming.

    If `source` is a Model, its journal positions are taken too. `edits` go to the arms topic first, so that an
    interrupted command can be run again.
    """
    store, policy, model = SnapshotStore(cluster), cluster.settings.policy, restore(cluster)
    if model.state.replacements != shown.state.replacements:
        raise Failure("someone else has just replaced the model, so nothing was changed; run the command again")
    if isinstance(source, Model):
        target = with_catalogue_of(source.arms, model.arms) if with_catalogue else model.arms
        _fit_if_due(source.arms, migrated(source.arms, target, with_catalogue=False), policy)
    else:
        blank = Arms(model.arms.layout, model.arms.arm_layout)
        source = migrated(source, blank, with_catalogue=True)  # a prior fits only its own columns
        _fit_if_due(source, migrated(source, model.arms, with_catalogue=with_catalogue), policy)
    undo = store.write(model.to_file(policy), "undo", model.version)
    file, kind = (source.to_file(policy), Rewind) if isinstance(source, Model) else (ModelFile(source, policy), Replace)
    imported = store.write(file, "import", model.version)
    if edits:
        publish(cluster, edits)
    with closing(Changelog(cluster, model)) as changelog:
        changelog.append_and_wait(kind(imported.name, with_catalogue))
    model = changelog.model
    versions = {name: version for version, name in model.state.replacements}
    if imported.name not in versions:
        raise Failure("the journal has just had a gap, so the model was not replaced; run the command again")
    # A later rebuild can start from this one, and so need not undo the replacement.
    store.write(model.to_file(policy), "result", model.version)
    return Replaced(undo.version, versions[imported.name])


def _fit_if_due(source: Arms, result: Arms, policy: Policy) -> None:
    """Gives `source` a prior for what the model will become, so that no replica has to answer without one."""
    if is_fit_due(result, policy):
        source.prior = fit_prior(result, policy)
