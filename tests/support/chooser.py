"""A plain, slow statement of the editors' rules, for one context at a time. It shares no code with the engine."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Story:
    labels: dict[str, set[str]] = field(default_factory=dict)
    starts: int | None = None
    ends: int | None = None
    pin: int | None = None
    is_paused: bool = False


@dataclass
class Page:
    """What one context asks for."""

    count: int
    time: int
    candidates: list[str] | None = None
    exclude: list[str] = field(default_factory=list)
    where: dict[str, list[str]] = field(default_factory=dict)


class PlainChooser:
    def __init__(self, stories: dict[str, Story], at_most: dict[str, int], page: Page) -> None:
        self.at_most, self.page = at_most, page
        offered = {arm: stories.get(arm, Story()) for arm in (stories if page.candidates is None else page.candidates)}
        self.stories = {arm: story for arm, story in offered.items() if self._is_eligible(arm, story)}

    def _is_eligible(self, arm: str, story: Story) -> bool:
        page = self.page
        return (
            not story.is_paused
            and arm not in page.exclude
            and (story.starts is None or story.starts <= page.time)
            and (story.ends is None or page.time < story.ends)
            and (story.pin is None or story.pin <= page.count)
            and all(story.labels.get(name, set()) & set(wanted) for name, wanted in page.where.items())
        )

    def open_to(self, shown: list[str]) -> tuple[list[str], bool]:
        """Returns the arms that the slot after `shown` may hold, and whether they are pinned."""
        if len(shown) == self.page.count:
            return [], False
        served = {self.stories[arm].pin for arm in shown}
        waiting = sorted({story.pin for story in self.stories.values() if story.pin} - served)
        unpinned = [arm for arm, story in self.stories.items() if not story.pin and arm not in shown]
        free = self._fitting(unpinned, shown, waiting)
        if waiting and (waiting[0] == len(shown) + 1 or not free):
            pinned = self._pinned_to(waiting[0])
            return self._fitting(pinned, shown, waiting[1:]) or pinned, True
        return free, False

    def _pinned_to(self, slot: int) -> list[str]:
        return [arm for arm, story in self.stories.items() if story.pin == slot]

    def _limited_labels(self, *arms: str) -> set[tuple[str, str]]:
        return {
            (name, each) for arm in arms for name in self.at_most for each in self.stories[arm].labels.get(name, ())
        }

    def _fitting(self, arms: list[str], shown: list[str], waiting: list[int]) -> list[str]:
        used = Counter(label for arm in shown for label in self._limited_labels(arm))
        used.update(label for slot in waiting for label in self._limited_labels(*self._pinned_to(slot)))
        return [arm for arm in arms if all(used[label] < self.at_most[label[0]] for label in self._limited_labels(arm))]

    def chances(self, answer: list[str], scores: dict[str, float], epsilon: float) -> tuple[list[float], bool]:
        """Returns each slot's chance given those before it, and whether the greedy policy could give this answer."""
        greedy, random, chances = 1 - epsilon, epsilon, []
        for slot, arm in enumerate(answer):
            arms, _ = self.open_to(answer[:slot])
            best = max(scores[each] for each in arms)
            tied = [each for each in arms if scores[each] >= best - 1e-11 * abs(best)]
            before = greedy + random
            greedy, random = greedy * (arm in tied) / len(tied), random * (arm in arms) / len(arms)
            chances.append((greedy + random) / before)
        return chances, greedy > 0
