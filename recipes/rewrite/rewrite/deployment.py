"""Where the model will run: in which runtime, with how much memory, and whether in int8."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import auricle

from .data.inputs import stacked
from .graphs.arena import arena_bytes
from .graphs.graph import Graph, Tensors, encoded, in_batches, noise_for
from .report import latencies

CALIBRATION = "calibration.npz"  # in the run folder, so that a later export needs no data


class Deployment:
    """It gives a model the form in which it is exported, and holds it to the limits."""

    def __init__(self, hparams: Any) -> None:
        plan = hparams.plan
        self.hparams = hparams
        self.timing = (hparams.latency_runs, hparams.latency_threads)
        self.original: Graph = plan.original
        self.source: Graph = plan.source
        self.runtime = hparams.runtime or self.source.runtimes[0]
        self.must_be_faster = hparams.runtime is not None
        self.converts = plan.converts_to_int8(hparams.int8, hparams.int8_scope)
        self.weight_bits = self.source.weight_bits if hparams.weight_bits == "auto" else hparams.weight_bits
        self.max_arena = hparams.max_arena
        if self.max_arena == "auto":  # other runtimes plan their memory in ways of their own
            self.max_arena = arena_bytes(self.original) if "tflite-micro" in self.source.runtimes else 0
        self._check()

    def _check(self) -> None:
        if self.runtime not in self.source.runtimes:
            choices = " or ".join(self.source.runtimes)
            raise auricle.InputError(f"{self.runtime} does not run {self.source.path}. Set runtime to {choices}.")
        if self.converts and self.hparams.structure == "clustered":
            raise auricle.InputError("Clustered weights must be rounded as they train. Add --int8_scope=block.")
        if self.converts and self.weight_bits not in (self.source.weight_bits, 8):
            raise auricle.InputError(
                f"A whole model cannot have weight_bits={self.weight_bits}. Leave it out, or add --int8_scope=block."
            )

    def finished(self, graph: Graph) -> Graph:
        """As it is exported."""
        return self._in_int8(graph, self._calibration) if self.converts else graph

    def sketched(self, graph: Graph) -> Graph:
        """With the size, memory and speed of the `finished` one, but not its outputs. It is far quicker to make."""
        return self._in_int8(graph, stacked([noise_for(graph)])) if self.converts else graph

    @cached_property
    def plain(self) -> Graph:
        """What the user gets with no layer replaced."""
        return self.finished(self.source)

    def seconds(self, graphs: Sequence[Graph], example: Tensors | None = None) -> list[float]:
        return latencies(graphs, example, *self.timing, self.runtime)

    def beyond_arena(self, graph: Graph) -> str:
        """Why it does not fit, if it does not."""
        if not self.max_arena or (needed := arena_bytes(graph)) <= self.max_arena:
            return ""
        return f"it needs an arena of {needed:,} bytes, and max_arena allows {self.max_arena:,}"

    def too_slow(self, before: float, after: float) -> str:
        """Why it is of no use in the runtime that the user named, if it is not."""
        if not self.must_be_faster or after < before:
            return ""
        return f"it takes {after / before:.2f} times as long in {self.runtime}"

    def _in_int8(self, graph: Graph, examples: Tensors) -> Graph:
        return graph.in_int8(in_batches(encoded(graph, examples), graph.fixed_batch_size or 1), self.weight_bits)

    @cached_property
    def _calibration(self) -> Tensors:
        path = Path(self.hparams.output_folder, CALIBRATION)
        if not path.is_file():
            raise auricle.InputError(f"{path} is missing. Run the training command again, which writes it.")
        with np.load(path) as arrays:
            return dict(zip(self.source.inputs, arrays.values(), strict=True))
