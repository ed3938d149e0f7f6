"""The replacement in training, with its structure and its quantisers."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from torch import Tensor, fx, nn

import auricle

from .constrained import Constrained
from .int8 import Quantiser
from .layers import Layer, Shape
from .steps import Lowering, Step, trace, unmeasured_tensors
from .structure import Structure

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, Layer)


class Student(nn.Module):
    """With `throughout`, int8 is a microcontroller's: every tensor is rounded, and a linear layer has one scale."""

    def __init__(
        self,
        module: nn.Module,
        structure: Callable[[], Structure],
        int8: bool,
        weight_bits: int,
        throughout: bool = False,
        is_custom: bool = False,
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(module)
        self.quantiser = Quantiser()
        self.int8 = int8
        self.is_custom = is_custom
        for parent in list(self.body.modules()):
            for name, child in parent.named_children():
                if type(child) in _LAYERS:
                    own = Structure() if getattr(child, "groups", 1) > 1 else structure()
                    one_scale = throughout and child.get_parameter("weight").ndim == 2
                    setattr(parent, name, Constrained(child, own, 2 ** (weight_bits - 1) - 1, one_scale))
        self.program = trace(self.body) if int8 and throughout else None
        unmeasured = unmeasured_tensors(self.program, self.body) if self.program else []
        self.inner_quantisers = nn.ModuleDict({name: Quantiser() for name in unmeasured})
        self.quantisers = [each for each in self.modules() if isinstance(each, Quantiser)]
        self.structures = [
            each for each in self.modules() if isinstance(each, Structure) and type(each) is not Structure
        ]

    def forward(self, values: Tensor) -> Tensor:
        return self.quantiser(_Rounding(self).run(values) if self.inner_quantisers else self.body(values))

    def float_steps(self, steps: int) -> int:
        """With int8, a structure first settles in floats for half of the run."""
        if not self.int8:
            return steps
        return steps // 2 if self.structures else 0

    def move_to(self, step: int, steps: int) -> None:
        in_floats = self.float_steps(steps)
        for structure in self.structures:
            structure.progress = min(1.0, step / max(1, 0.8 * in_floats))  # the last fifth is for recovering
        self.simulate_int8(step > in_floats or not in_floats)

    def simulate_int8(self, wanted: bool) -> None:
        for quantiser in self.quantisers:
            quantiser.active = self.int8 and wanted

    def watch_ranges(self, wanted: bool) -> None:
        for quantiser in self.quantisers:
            quantiser.watches = self.int8 and wanted

    def restart_structures(self) -> None:
        """After the weights were set from elsewhere."""
        for each in self.modules():
            if isinstance(each, Constrained):
                each.structure.begin(each.layer.weight)

    def frozen(self) -> "Student":
        return copy.deepcopy(self).cpu().eval()

    def steps(self, shape: Shape, int8: bool) -> list[Step]:
        """For an input of that shape. Raises `Unsupported` if the module does something that no step does."""
        frozen = self.frozen()
        steps = Lowering(frozen.body, int8, dict(frozen.inner_quantisers.items())).lower(shape, frozen.quantiser)
        layers = [step.detail for step in steps if step.kind == "layer"]
        self.check_structure(layer.weights.kernel for layer in layers if layer.groups == 1)
        return steps

    def check_structure(self, kernels: Iterable[np.ndarray]) -> None:
        if self.structures and not all(map(self.structures[0].holds_for, kernels)):
            raise auricle.GuardError(
                "The exported weights lack the structure. Does the replacement use weights outside its layers?"
            )


class _Rounding(fx.Interpreter):
    """The student's body, with its inner quantisers."""

    def __init__(self, student: Student) -> None:
        super().__init__(student.body, graph=student.program)
        self.quantisers = student.inner_quantisers

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        return self.quantisers[node.name](value) if node.name in self.quantisers else value
