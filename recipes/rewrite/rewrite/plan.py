"""What is rewritten: the model, the block, the model that teaches, and the student."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import auricle
from auricle.files import sha256
from auricle.run import RunContext

from .graphs.blocks import cut, describe, is_rewrite, list_blocks
from .graphs.formats import open_model
from .graphs.graph import Block, Graph
from .replacements.modules import build, operations_of
from .search.candidates import Candidates, list_variants
from .students.layers import DoesNotFit, Unsupported
from .students.structure import Structure
from .students.student import Student


class Plan:
    """`original` is the model as it was given, and `source` the form of it that is cut: that may be a faster one.

    `teacher` is the unmodified model if there is one, and else the source. With blocks=auto there is no `block`.
    """

    def __init__(
        self,
        model: str | None,
        unmodified_model: str | None,
        input_shape: list[int],
        input_tensor: str | None,
        output_tensor: str | None,
        replacement: str,
        replacements: dict[str, Any],
        run: RunContext,
        blocks: str = "one",
        minimise: str = "operations",
    ) -> None:
        self.searches = blocks == "auto"
        self.run = run
        usual = "low_rank" if self.searches else "depthwise_separable"
        if minimise == "arena":  # a low-rank copy of a block keeps all its inner tensors
            usual = "convolution"
        self.name = usual if replacement == "auto" else replacement
        self.factory = replacements[self.name]
        if self.factory is None:
            raise auricle.InputError("replacement=custom needs custom_replacement, such as !name:my_blocks.Small.")
        self.original = open_model(model, input_shape)
        self.source = self.original.with_faster_front_end() if minimise == "latency" else self.original
        if self.source is not self.original:
            auricle.log.info("The front end is folded into convolutions, which give the same outputs sooner.")
        self.teacher = (
            open_model(unmodified_model, input_shape, "unmodified_model") if unmodified_model else self.source
        )
        self.digests = [sha256(graph.path) for graph in (self.source, self.teacher)]
        self._check_files()
        self._check_teacher([*self.source.inputs, *self.source.outputs])
        if self.searches:
            if input_tensor or output_tensor:
                raise auricle.InputError("blocks=auto chooses the blocks. Leave out input_tensor and output_tensor.")
            return
        if bool(input_tensor) != bool(output_tensor):
            raise auricle.InputError("Name both input_tensor and output_tensor, or neither. blocks.py lists them.")
        self.block = (
            cut(self.source, input_tensor, output_tensor) if input_tensor and output_tensor else self._costliest()
        )
        self.teacher_block = cut(self.teacher, self.block.input, self.block.output)
        self._check_teacher(self.block[:2])
        auricle.log.info("The block to replace:\n%s", describe(self.source, [self.block]))

    @property
    def reference(self) -> Graph:
        """The file whose outputs the result is held to."""
        return self.original if self.teacher is self.source else self.teacher

    def converts_to_int8(self, int8: bool | str, int8_scope: str) -> bool:
        """Whether students train in floats, and the whole model is then made int8."""
        return int8 is True and int8_scope == "whole" and not self.source.has_quantised_layers()

    def replacement(self) -> torch.nn.Module:
        try:
            operations_of(self.factory, self.source, self.block)
        except DoesNotFit as error:
            fitting = [block for block in list_blocks(self.source) if self._fits(block)]
            choices = f"It fits these:\n{describe(self.source, fitting[:10])}" if fitting else "Choose another."
            raise auricle.InputError(f"replacement={self.name} does not fit this block: {error}. {choices}") from None
        return build(self.factory, self.source, self.block)

    def _check_files(self) -> None:
        for graph in (self.source, self.teacher):
            if any(
                graph.path.resolve().is_relative_to((self.run.folder / name).resolve()) for name in ("export", "models")
            ):
                raise auricle.InputError(f"This run would overwrite {graph.path}. Choose another output_folder.")
        if self.run.began_with("source", lambda: {"sha256": self.digests})["sha256"] != self.digests:
            raise auricle.InputError(
                f"{self.run.folder} holds a run that began with another model or unmodified_model. Give those files, "
                "or choose another output_folder."
            )

    def _check_teacher(self, names: Sequence[str]) -> None:
        for name in names:
            if self.source.shapes.get(name) != self.teacher.shapes.get(name):
                raise auricle.InputError(
                    f"'{name}' differs between the two models. Give the one that {self.source.path} was made from."
                )

    def _costliest(self) -> Block:
        blocks = list_blocks(self.source)
        if (block := next(filter(self._fits, blocks), None)) is None:
            raise auricle.InputError(
                f"replacement={self.name} fits no block of {self.source.path} without costing more. Choose another, "
                f"or name input_tensor and output_tensor:\n{describe(self.source, blocks[:10])}"
            )
        return block

    def _fits(self, block: Block) -> bool:
        try:
            cost = self.source.operations(block.nodes)
            return not is_rewrite(self.source, block) and operations_of(self.factory, self.source, block) <= cost
        except DoesNotFit:
            return False


def build_student(
    plan: Plan,
    structure: str,
    structures: dict[str, Callable[[], Structure]],
    int8: bool | str,
    weight_bits: int | str,
    minimise: str = "operations",
    cost_shares: Sequence[float] | None = None,
    int8_scope: str = "block",
) -> Student | Candidates:
    """With blocks=auto, all the students that the search may choose from."""
    graph = plan.source
    if plan.converts_to_int8(int8, int8_scope):
        int8 = False

    def student(module: torch.nn.Module, block: Block) -> Student:
        if int8 is False and graph.int8_throughout and graph.is_quantised(block):
            raise auricle.InputError(f"{graph.path} is in int8, and stays so throughout. Leave out int8=False.")
        is_int8 = graph.is_quantised(block) if int8 == "auto" else bool(int8)
        bits = graph.weight_bits if weight_bits == "auto" else int(weight_bits)
        try:
            return Student(module, structures[structure], is_int8, bits, graph.int8_throughout, plan.name == "custom")
        except Unsupported as error:
            raise auricle.InputError(f"The replacement cannot be made int8, as it has {error}. Simplify it.") from None

    if plan.searches:
        return Candidates(graph, list_variants(plan.name, plan.factory, cost_shares, minimise), minimise, student)
    if minimise != "operations" or cost_shares is not None:
        raise auricle.InputError("minimise and cost_shares are for a search of the whole model. Add --blocks=auto.")
    return student(plan.replacement(), plan.block)
