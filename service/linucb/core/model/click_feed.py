"""Compares the clicks that arrive with those that the usual CTR predicts. The guard reads the result."""

from msgspec import Struct

LOW_SHARE = 0.2  # of the expected clicks
_RECOVERED_SHARE = 0.3  # higher, so that a feed near the limit does not pause and resume by turns
_CTR_BEFORE_THE_FIRST_CLICK = 0.001
_TRUSTED_CLICKS, _REMEMBERED_CLICKS = 20, 200
_HALF_LIFE_MS = 86_400_000


class ClickFeed(Struct):
    """Counts impressions and clicks, both for the usual traffic and for the current shortfall.

    The shortfall is the traffic since clicks last reached a fifth of the expected number. It is added to the usual
    counts only when they do so again, so a failing feed never lowers the expected CTR.
    """

    usual_impressions: float = 0.0
    usual_clicks: float = 0.0
    shortfall_impressions: float = 0.0
    shortfall_clicks: float = 0.0
    impressions_since_click: int = 0

    @property
    def expected_ctr(self) -> float:
        if not self.usual_clicks:
            return _CTR_BEFORE_THE_FIRST_CLICK
        return self.usual_clicks / max(self.usual_impressions, self.usual_clicks)

    @property
    def has_recovered(self) -> bool:
        return self._reaches(_RECOVERED_SHARE)

    def count(self, impressions: int, clicks: int, elapsed_ms: int, *, is_paused: bool) -> None:
        """Adds traffic. During the guard's pause the shortfall is scaled back, so its CTR follows recent traffic."""
        self.impressions_since_click = 0 if clicks else self.impressions_since_click + impressions
        size = self.shortfall_impressions
        self.shortfall_impressions += impressions
        self.shortfall_clicks += clicks
        if is_paused:
            if size:
                self.shortfall_clicks *= size / self.shortfall_impressions
                self.shortfall_impressions = size
            return
        if self.usual_clicks > _REMEMBERED_CLICKS:
            fading = max(0.5 ** (elapsed_ms / _HALF_LIFE_MS), _REMEMBERED_CLICKS / self.usual_clicks)
            self.usual_impressions *= fading
            self.usual_clicks *= fading
        if clicks and (self.usual_clicks < _TRUSTED_CLICKS or self._reaches(LOW_SHARE)):
            self.usual_impressions += self.shortfall_impressions
            self.usual_clicks += self.shortfall_clicks
            self.end_shortfall()

    def accept_shortfall(self) -> None:
        """Takes the CTR of the shortfall as the usual one."""
        self.usual_impressions, self.usual_clicks = self.shortfall_impressions, self.shortfall_clicks

    def end_shortfall(self) -> None:
        self.shortfall_impressions = self.shortfall_clicks = 0.0

    def _reaches(self, share: float) -> bool:
        return self.shortfall_clicks >= share * self.expected_ctr * self.shortfall_impressions
