"""What a check is: a generator of findings, with a budget of time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    """A row of the table. `facts` go into doctor.json only."""

    subject: str
    status: Status
    text: str
    facts: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Visit:
    """What every check is given."""

    device: str  # as the user asked for it
    num_threads: int | None
    scratch: Path  # this check's own folder
    shared: Path  # one that the ranks of all nodes should see


@dataclass(frozen=True)
class Check:
    """`examine` runs in a process of its own, so it must be picklable."""

    examine: Callable[[Visit], Iterator[Finding]]
    seconds: float  # it is ended, and fails, after so long
    on_all_ranks: bool = False
    by_default: bool = True


def verdict(is_sound: bool) -> Status:
    return "passed" if is_sound else "failed"
