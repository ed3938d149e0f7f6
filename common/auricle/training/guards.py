"""Guards notice a run that has stopped being worth its hours."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from auricle.errors import GuardError

log = logging.getLogger(__name__)


class ModelHarmed(GuardError):
    """The present weights are not worth saving."""


class LostData(GuardError):
    """The weights are fine and are saved, but there is nothing to train on."""


@dataclass
class Guard:
    """Watches the training metrics, and acts once they have looked wrong for `patience` steps."""

    verdict: ClassVar[str] = "stalled"  # or "collapsed": the report's word for a run that looks wrong to it

    patience: int
    wrong_since: int | None = field(default=None, init=False)
    _acted_at: int = field(default=0, init=False)

    def looks_wrong(self, metrics: Mapping[str, float]) -> bool:
        raise NotImplementedError

    def act(self, step: int, metrics: Mapping[str, float]) -> None:
        raise NotImplementedError

    def complaint(self) -> str:
        """For the report."""
        return f"The metrics have looked wrong to {type(self).__name__} since step {self.wrong_since}."

    def is_healthy(self, metrics: Mapping[str, float]) -> bool:
        """Whether a checkpoint with these metrics may be tested, exported or called best."""
        return True

    def observe(self, first_step: int, step: int, metrics: Mapping[str, float]) -> None:
        """`metrics` are the means over the steps from `first_step` to `step`."""
        if not self.looks_wrong(metrics):
            self.wrong_since = None
            return
        self.wrong_since = first_step if self.wrong_since is None else self.wrong_since
        if step - max(self.wrong_since - 1, self._acted_at) >= self.patience:
            self._acted_at = step
            self.act(step, metrics)

    @property
    def has_lost_patience(self) -> bool:
        return self.wrong_since is not None and self._acted_at >= self.wrong_since


@dataclass
class CollapseGuard(Guard):
    """Stops the run when a quantiser is down to about one code per group. The loss rewards that."""

    verdict = "collapsed"

    groups: int = 2
    codes_per_group: float = 1.5
    advice: str = (
        "The usual cures: lower lr, raise warmup_share, diversity_weight or update_seconds, and check that the audio "
        "is not mostly silence."
    )

    def looks_wrong(self, metrics: Mapping[str, float]) -> bool:
        return metrics.get("perplexity", float("inf")) < self.groups * self.codes_per_group

    def is_healthy(self, metrics: Mapping[str, float]) -> bool:
        return not self.looks_wrong(metrics)

    def complaint(self) -> str:
        return f"Nearly all frames have shared one code since step {self.wrong_since}. The low loss is no success."

    def act(self, step: int, metrics: Mapping[str, float]) -> None:
        raise ModelHarmed(
            f"Codebook collapse: perplexity is {metrics['perplexity']:.2f} over {self.groups} groups, and has been "
            f"that low since step {self.wrong_since}, so nearly all frames share one code. {self.advice}"
        )


@dataclass
class StallGuard(Guard):
    """Warns when a loss stays at the value that guessing would give."""

    metric: str = "loss"
    chance: float = 0.0
    advice: str = ""

    def looks_wrong(self, metrics: Mapping[str, float]) -> bool:
        return metrics.get(self.metric, float("-inf")) > 0.99 * self.chance

    def complaint(self) -> str:
        return f"{self.metric} has been at chance ({self.chance:.3f}) since step {self.wrong_since}. {self.advice}"

    def act(self, step: int, metrics: Mapping[str, float]) -> None:
        log.warning(
            "Stalled: %s is %.3f, and has been at chance (%.3f) since step %s. %s",
            self.metric,
            metrics[self.metric],
            self.chance,
            self.wrong_since,
            self.advice,
        )


class ReadFailures:
    """Tells a bad file, which costs only itself, from a lost mount, which would cost the run."""

    WINDOW = 50  # clips

    def __init__(self, max_share: float) -> None:
        self.max_share = max_share
        self._recent: deque[tuple[int, list[str]]] = deque()

    def observe(self, clips: int, failed_paths: list[str], whole_split: bool = False) -> None:
        self._recent.append((clips, failed_paths))
        while sum(count for count, _ in self._recent) - self._recent[0][0] >= self.WINDOW:
            self._recent.popleft()
        tried = sum(count for count, _ in self._recent)
        failed = [path for _, paths in self._recent for path in paths]
        lost_all = len(failed) == tried and (whole_split or tried >= self.WINDOW // 5)
        too_many = len(set(failed)) > 1 and len(failed) > self.max_share * max(tried, self.WINDOW)
        if (lost_all or too_many) and self.max_share < 1:
            raise LostData(
                f"{len(failed)} of the last {tried} clips could not be read, such as {failed[-1]}. That is more than "
                f"max_failed_share={self.max_share:g}. Is the data still mounted? Bring it back and run the same "
                "command."
            )
