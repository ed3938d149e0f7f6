"""What a search of the whole model chooses from: for each layer, replacements of several kinds and sizes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import nn

import auricle
from auricle.reporting import progress_bar

from ..graphs.blocks import describe, is_rewrite, list_layers, list_peaks
from ..graphs.graph import Block, Graph
from ..replacements.low_rank import LowRank, factors_in
from ..replacements.modules import build, operations_of
from ..students.layers import DoesNotFit
from ..students.student import Student
from .decisions import Search

COST_SHARES = (0.65, 0.5, 0.37, 0.25, 0.13)
_LEAST_SHARE = 0.01  # of what the costliest layer costs: a layer below that is not worth a trial


class Variant(NamedTuple):
    name: str
    factory: Any


class Candidate(NamedTuple):
    block: Block
    variant: int
    name: str
    student: Student


def list_variants(name: str, factory: Any, cost_shares: Sequence[float] | None, minimise: str) -> list[Variant]:
    if isinstance(factory, LowRank) and minimise == "arena":
        raise auricle.InputError("low_rank keeps a block's inner tensors, so it saves no arena. Leave replacement out.")
    if not isinstance(factory, LowRank):
        if cost_shares is not None:
            raise auricle.InputError(f"cost_shares are for low_rank, and the replacement is {name}. Leave them out.")
        return [Variant(name, factory)]
    multiple = 16 if minimise == "latency" else 4  # vector units take as long for fewer channels
    splits = ("spatial", "depthwise") if factory.split == "auto" else (factory.split,)
    return [Variant(name, LowRank(split, share, multiple)) for split in splits for share in cost_shares or COST_SHARES]


class Candidates(nn.Module):
    """All that a checkpoint holds of a search: every student, and what has been found so far."""

    def __init__(
        self, graph: Graph, variants: list[Variant], minimise: str, make_student: Callable[[nn.Module, Block], Student]
    ) -> None:
        super().__init__()
        self.search = Search()
        self.students = list[Student]()
        self.listed: list[Candidate] = []
        self.passed_over: dict[Block, str] = {}  # and why
        cost = graph.parameters if minimise == "size" else graph.operations
        self.peaks = list_peaks(graph) if minimise == "arena" else {}
        if minimise == "arena" and not self.peaks:
            raise auricle.InputError(
                f"No replacement can shrink the arena of {graph.path}: tensors that it must keep set its size. Try "
                "--int8=True with another goal, or smaller inputs."
            )
        layers = list(self.peaks) or list_layers(graph)
        least = 0 if self.peaks else _LEAST_SHARE * max((cost(block.nodes) for block in layers), default=0)
        for block in progress_bar("Listing replacements", len(layers), "layer", transient=True, iterable=layers):
            if is_rewrite(graph, block) or cost(block.nodes) < least:
                self.passed_over[block] = "it is a rewrite" if is_rewrite(graph, block) else "it costs too little"
            else:
                self._add_all(graph, block, variants, make_student)
        self.tried = nn.ModuleDict({"all": nn.ModuleList(self.students)})  # nested, so the log sums them in one line
        if not self.listed:
            reasons = "; ".join(dict.fromkeys(self.passed_over.values())) or "it has no layers"
            raise auricle.InputError(
                f"replacement={variants[0].name} fits no layer of {graph.path} ({reasons}). Choose another "
                f"replacement, or name one block:\n{describe(graph, layers[:10])}"
            )

    def _add_all(self, graph: Graph, block: Block, variants: list[Variant], make_student: Callable) -> None:
        names = set()
        problem = "each replacement costs more"
        for place, (name, factory) in enumerate(variants):
            try:
                if operations_of(factory, graph, block) >= graph.operations(block.nodes) and not self.peaks:
                    continue
            except DoesNotFit as error:
                problem = str(error)
                continue
            module = build(factory, graph, block)
            name = ", ".join(f"{each.split} rank {each.rank}" for each in factors_in(module)) or name
            if name not in names:  # in a thin layer, several shares come to the same rank
                names.add(name)
                self.students.append(student := make_student(module, block))
                self.listed.append(Candidate(block, place, name, student))
        if not names:
            self.passed_over[block] = problem

    def of_variant(self, variant: int) -> list[int]:
        """Their places in `listed`. No two have the same block."""
        return [place for place, each in enumerate(self.listed) if each.variant == variant]

    def by_block(self, places: Sequence[int]) -> dict[Block, Student]:
        return {self.listed[place].block: self.listed[place].student for place in places}
