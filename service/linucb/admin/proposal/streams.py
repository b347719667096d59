"""Puts the proposals for contexts and rewards together."""

from collections.abc import Sequence

from linucb.admin.proposal.contexts import propose_contexts
from linucb.admin.proposal.event_types import Source, also_named, find_contexts, types_in
from linucb.admin.proposal.proposal import Proposal
from linucb.admin.proposal.rewards import propose_rewards
from linucb.admin.proposal.trial import Trial
from linucb.settings.service import Settings


class Streams:
    """The samples of an application's events, sorted by type."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._types = [each for source in sources for each in types_in(source)]
        self._contexts, self._id_path = find_contexts(self._types)

    def propose(self) -> Proposal:
        proposal = Proposal()
        propose_rewards(proposal, self._types, self._contexts, self._id_path)
        propose_contexts(proposal, self._contexts, self._id_path)
        for other in also_named(self._types, self._contexts, self._id_path):
            proposal.doubts.append(f"Rewards name {other.name!r} too; to answer it, add it to contexts.when.")
        return proposal

    def try_out(self, settings: Settings) -> Trial:
        return Trial(settings, self._sources, self._contexts)
