"""Whether a score is that of new speakers, which is what users will get, or of those that the model knows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from auricle.data.clip import Clip

NEW = "new speakers"
KNOWN = "known speakers"
UNKNOWN = "unknown"


class Speakers:
    """The names in each split. A clip with none adds an empty one."""

    def __init__(self) -> None:
        self.by_split: dict[str, set[str]] = defaultdict(set)

    def noting(self, clips: Iterable[Clip]) -> Iterator[Clip]:
        for clip in clips:
            if not clip.reason and clip.duration:
                self.by_split[clip.split].add(clip.speaker)
            yield clip

    def against(self, trained: Collection[str]) -> dict[str, str]:
        """For each held-out split."""
        return {
            split: _kind(self.by_split[split], set(trained)) for split in ("valid", "test") if split in self.by_split
        }


def describe_speakers(kind: str) -> str:
    return "speakers unknown" if kind == UNKNOWN else kind


def _kind(held_out: set[str], trained: set[str]) -> str:
    if held_out & trained - {""}:
        return KNOWN
    return UNKNOWN if not trained or "" in held_out | trained else NEW
