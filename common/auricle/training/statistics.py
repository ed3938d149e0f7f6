"""Losses and statistics are sums, so that they add up over micro-batches and ranks without error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from auricle.float64 import to_float64
from auricle.training.parallel.ranks import Ranks

Number = Tensor | float


@dataclass
class Loss:
    """What `compute_objectives` returns for one micro-batch.

    `total` is summed, not averaged, over `count` things: frames, tokens or clips. Each of `stats` is a sum
    over the same things, or a pair of a sum and its own count, such as (errors, words). `records` are
    per-example results, which evaluation collects from all ranks for `summarise`.
    """

    total: Tensor
    count: Number
    stats: Mapping[str, Number | tuple[Number, Number]] = field(default_factory=dict)
    records: Sequence[object] = ()

    def __add__(self, other: "Loss") -> "Loss":
        """For a micro-batch that is computed in parts."""
        both = Totals()
        both.add_loss(self)
        both.add_loss(other)
        del both.sums["loss"]
        return Loss(self.total + other.total, self.count + other.count, both.sums, [*self.records, *other.records])


class Totals:
    """Running sums and their counts, by name. Tensors stay on their device until `collect`."""

    def __init__(self) -> None:
        self.sums: dict[str, tuple[Number, Number]] = {}

    def add(self, name: str, total: Number, count: Number = 1) -> None:
        before = self.sums.get(name, (0.0, 0.0))
        self.sums[name] = before[0] + _detached(total), before[1] + _detached(count)

    def add_loss(self, loss: Loss) -> None:
        self.add("loss", loss.total, loss.count)
        for name, value in loss.stats.items():
            self.add(name, *(value if isinstance(value, tuple) else (value, loss.count)))

    def merge(self, sums: Mapping[str, tuple[Number, Number]]) -> None:
        for name, (total, count) in sums.items():
            self.add(name, total, count)

    def collect(self, ranks: Ranks) -> "Totals":
        """The sums over all ranks, as plain numbers. This one starts again from nothing."""
        local = {name: (float(total), float(count)) for name, (total, count) in self.sums.items()}
        self.sums = {}
        collected = Totals()
        for sums in ranks.gather(local):
            collected.merge(sums)
        return collected

    def means(self) -> dict[str, float]:
        return {name: float(total / count) for name, (total, count) in self.sums.items() if count}


def _detached(value: Number) -> Number:
    return to_float64(value.detach()) if isinstance(value, Tensor) else float(value)
