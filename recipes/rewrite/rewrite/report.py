"""A rewritten model against the original: errors on held-out inputs, and costs."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .data.inputs import Batch
from .graphs.arena import arena_bytes
from .graphs.blocks import cut
from .graphs.graph import Graph, Runner, Tensors, encoded, noise_for


class Errors:
    """Each element is reduced over the examples first, so one that is nearly constant can dominate the NRMSE."""

    def __init__(self) -> None:
        self.count = 0
        self.sums: Any = 0.0

    def add(self, reference: np.ndarray, candidate: np.ndarray) -> None:
        if not self.count:
            self.origin = reference[0].astype(np.float64)  # so that a constant has a deviation of exactly 0
        error = reference.astype(np.float64) - candidate
        shifted = reference - self.origin
        self.sums += np.stack([each.sum(0) for each in (np.abs(error), error**2, shifted, shifted**2)])
        self.count += len(reference)

    def means(self) -> dict[str, float]:
        absolute, squared, mean, mean_square = self.sums / self.count
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return {
            "mae": float(absolute.mean()),
            "nrmse": float((np.sqrt(squared) / np.where(deviation, deviation, 1)).mean()),
        }


def agreements(theirs: np.ndarray, ours: np.ndarray) -> list[float]:
    """For each example, the share of its choices along the last axis that are the same."""
    return (theirs.argmax(-1) == ours.argmax(-1)).reshape(len(theirs), -1).mean(1).tolist()


def compare(
    original: Graph, rewritten: Graph, block_output: str | None, batches: Iterable[Batch], labels: Mapping[str, int]
) -> dict[str, float]:
    """`output_*` are means over the model's outputs. Agreement and accuracy are on the last axis of the first."""
    outputs = [name for name in original.outputs if name in original.shapes]
    names = [*outputs, *([block_output] if block_output else [])]
    runners = [Runner(graph, names) for graph in (original, rewritten)]
    errors = [Errors() for _ in names]
    agreed = []
    right = []
    for clips, batch in batches:
        theirs, ours = (runner(batch) for runner in runners)
        for each, reference, candidate in zip(errors, theirs, ours, strict=True):
            each.add(reference, candidate)
        agreed += agreements(theirs[0], ours[0]) if original.class_count() else []
        for row, clip in enumerate(clips):
            if clip.id in labels:
                right.append([scores[0][row].argmax() == labels[clip.id] for scores in (theirs, ours)])
    found = [each.means() for each in errors]
    metrics = {f"block_{key}": value for key, value in found.pop().items()} if block_output else {}
    metrics |= {f"output_{key}": statistics.mean(each[key] for each in found) for key in ("mae", "nrmse") if found}
    metrics |= {"top1_agreement": statistics.mean(agreed)} if agreed else {}
    if right:
        metrics["accuracy_before"], metrics["accuracy_after"] = np.mean(right, 0).tolist()
    if len(outputs) > 1:
        metrics |= {
            f"{name}/{key}".lower(): each[key] for name, each in zip(outputs, found, strict=True) for key in each
        }
    return metrics


class Yardstick:
    """Measures many models on the same examples, which the original sees only once."""

    def __init__(self, original: Graph, batches: Callable[[], Iterable[Batch]]) -> None:
        self.batches = batches
        self.names = [original.outputs[0], *original.scores()]
        self.expected = self._outputs(original)

    def __call__(self, graph: Graph) -> tuple[float, float]:
        """Its harm, which is the scores' squared error as a share of their variance, and its agreement."""
        found = self._outputs(graph)
        pairs = zip(self.expected[1:], found[1:], strict=True)
        harms = [float(np.square(theirs - ours).mean() / max(theirs.var(), 1e-12)) for theirs, ours in pairs]
        return statistics.mean(harms), statistics.mean(agreements(self.expected[0], found[0]))

    def _outputs(self, graph: Graph) -> list[np.ndarray]:
        runner = Runner(graph, self.names)
        return [np.concatenate(parts) for parts in zip(*(runner(batch) for _, batch in self.batches()), strict=True)]


def latencies(
    graphs: Sequence[Graph], example: Tensors | None, runs: int, threads: int, runtime: str = ""
) -> list[float]:
    """Median seconds for one example, or for noise. The models take turns, so a busy machine slows all alike."""
    clock = time.thread_time if threads == 1 else time.perf_counter  # the first does not count waiting for a core
    work = []
    for graph in graphs:
        values = example or noise_for(graph)
        batch = {name: np.stack([each] * (graph.fixed_batch_size or 1)) for name, each in values.items()}
        work.append((graph.session_in(runtime, threads), encoded(graph, batch), list[float]()))
    for _ in range(runs + 1):
        for session, batch, seconds in work:
            started = clock()
            session(batch)
            seconds.append(clock() - started)
    # Under a coarse clock most runs seem to take no time, and only their mean says anything.
    return [statistics.median(seconds[1:]) or max(statistics.mean(seconds), 1e-9) for _, _, seconds in work]


def costs(graph: Graph, ends: tuple[str, str] | None, seconds: float) -> dict[str, float]:
    """Of a model, and of its block between `ends`."""
    parts = ({"block": cut(graph, *ends).nodes} if ends else {}) | {"model": tuple(graph.everything)}
    row: dict[str, float] = {f"{part}_parameters": graph.parameters(nodes) for part, nodes in parts.items()}
    row |= {f"{part}_operations": graph.operations(nodes) for part, nodes in parts.items()}
    row |= {"file_bytes": len(graph.to_bytes()), "arena_bytes": arena_bytes(graph)}
    return row | {"latency_ms": round(1000 * seconds, 4)}


def new_operators(original: Graph, rewritten: Graph) -> list[str]:
    """Those that firmware or a cut-down runtime may lack."""
    return sorted({node.kind for node in rewritten.nodes} - {node.kind for node in original.nodes})


def describe_needs(original: Graph, rewritten: Graph) -> str:
    """What it asks of a device, for the card and the verdict."""
    memory = f"Its activations take {arena_bytes(rewritten):,} bytes, and the original's {arena_bytes(original):,}."
    if added := new_operators(original, rewritten):
        return f"{memory} It has operators that the original lacks: {', '.join(added)}."
    return f"{memory} It has no operator that the original lacks."
