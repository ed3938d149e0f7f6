"""A model as a graph of named tensors. This is all that training and reports know of ONNX and TFLite."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..students.int8 import Grid
from ..students.layers import Shape
from ..students.student import Student

Tensors = dict[str, np.ndarray]
Session = Callable[[Tensors], list[np.ndarray]]  # one batch, in the model's own types
NEW = "rewrite"  # what the names of a replacement's tensors begin with

MAX_BYTES = 2**31  # of a protobuf, and of a flatbuffer


class Node(NamedTuple):
    kind: str  # the format's own name for the operator
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Block(NamedTuple):
    input: str
    output: str
    nodes: tuple[int, ...]


class Kinds(NamedTuple):
    """A format's operators, by the part that they play in a block."""

    layers: set[str]  # a block begins with one
    plain_trailing: set[str]  # norms, ReLUs, max pooling and changes of type, which belong to the layer before them
    other_trailing: set[str]
    conversions: set[str]  # between floats and codes
    softmax: str


class Graph(ABC):
    """Nodes are known by their place in `nodes`, which is the order that they run in."""

    file_name: str  # of an export
    kinds: Kinds
    channels_last: bool
    pads_at_end: bool  # whether its convolutions put an odd padding after the picture
    int8_throughout: bool  # whether int8 leaves no tensor in floats
    weight_bits: int  # the most that its runtime is safe with
    runtimes: tuple[str, ...]  # that can time it; the first also computes its tensors

    shapes: dict[str, Shape]  # without the batch axis, of the tensors that have a row per example
    dtypes: dict[str, np.dtype]
    fixed_batch_size: int | None

    def __init__(
        self, path: Path, nodes: list[Node], inputs: list[str], outputs: list[str], shape_readers: Sequence[str] = ()
    ) -> None:
        self.path = path
        self.nodes = nodes
        self.inputs = inputs
        self.outputs = outputs
        self.aliases: dict[str, str] = {}  # other names that people know tensors by
        self.producer = {name: index for index, node in enumerate(nodes) for name in node.outputs}
        self.flowing = set(inputs)  # the tensors that depend on the inputs' values
        self.consumers: dict[str, list[int]] = defaultdict(list)  # of their values, not just their shapes
        for index, node in enumerate(nodes):
            if node.kind not in shape_readers:
                for name in self.data_inputs(index):
                    self.consumers[name].append(index)
                    self.flowing.update(node.outputs)

    @abstractmethod
    def operations(self, indices: Iterable[int]) -> int:
        """Multiply-accumulates for one example, in convolutions and matrix products."""

    @abstractmethod
    def parameters(self, indices: Iterable[int]) -> int:
        """The values of the constants that these nodes read, without shapes and axes."""

    @abstractmethod
    def activation_bytes(self) -> dict[str, int]:
        """Of each tensor that is given or computed in a call, at the smallest batch, in the file's own order."""

    @abstractmethod
    def quantisation(self, name: str) -> Grid | None:
        """The grid of a tensor of 8-bit codes, or of one that was just dequantised."""

    @abstractmethod
    def effect(self, index: int) -> str:
        """What a node ends in: `relu`, `relu6`, `max_pool`, `keeps_sign` or `other`."""

    @abstractmethod
    def to_torch(self, index: int) -> torch.nn.Module:
        """A node as a function of its `operands`, in floats. It may raise anything for a node that it does not know."""

    @abstractmethod
    def session(self, outputs: Sequence[str], threads: int) -> Session: ...

    @abstractmethod
    def extract(self, block: Block) -> "Graph":
        """The block as a model of its own."""

    @abstractmethod
    def splice(self, students: Mapping[Block, Student]) -> "Graph":
        """A copy with students in place of blocks. All else stays as it was."""

    @abstractmethod
    def in_int8(self, batches: Iterable[Tensors], weight_bits: int) -> "Graph":
        """A copy that computes in int8, with the ranges that it has on the batches. Its ends stay as they are."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def reopened(self, content: bytes) -> "Graph":
        """A rewrite of this model, from what its `to_bytes` gave."""

    def session_in(self, runtime: str, threads: int) -> Session:
        """The whole model, in one of its `runtimes`."""
        return self.session(self.outputs, threads)

    def with_faster_front_end(self) -> "Graph":
        """A form with the same outputs, if one is known for its front end, and otherwise itself."""
        return self

    def has_quantised_layers(self) -> bool:
        layers = [index for index in self.everything if self.nodes[index].kind in self.kinds.layers]
        return any(self.is_quantised(Block(name, name, (n,))) for n in layers for name in self.operands(n))

    def is_quantised(self, block: Block) -> bool:
        return any(self.quantisation(name) for name in (block.input, block.output))

    def may_refuse_students(self) -> bool:
        """Whether even a shipped replacement should be tried in it before the training."""
        return True

    @property
    def everything(self) -> range:
        return range(len(self.nodes))

    def data_inputs(self, index: int) -> list[str]:
        return [name for name in dict.fromkeys(self.nodes[index].inputs) if name in self.flowing]

    def holds_activations(self, name: str) -> bool:
        """Floats or their codes, with a row per example."""
        return bool(self.shapes.get(name)) and (self.dtypes[name] == "float32" or self.quantisation(name) is not None)

    def operands(self, index: int) -> list[str]:
        return [name for name in self.nodes[index].inputs if self.holds_activations(name)]

    def scores(self) -> list[str]:
        """The outputs, as they are before a final softmax, which hides most of what the model thinks."""
        found = []
        for output in filter(self.holds_activations, self.outputs):
            name = output
            while name in self.producer and self.nodes[self.producer[name]].kind in self.kinds.conversions:
                name = self.nodes[self.producer[name]].inputs[0]
            is_softmax = name in self.producer and self.nodes[self.producer[name]].kind == self.kinds.softmax
            found.append(self.nodes[self.producer[name]].inputs[0] if is_softmax else output)
        return found

    def class_count(self) -> int:
        """The last axis of the first output, or 0 if there is nothing to choose between."""
        count = self.shapes[self.outputs[0]][-1] if self.holds_activations(self.outputs[0]) else 0
        return count if count > 1 else 0

    def grid_of_codes(self, name: str) -> Grid | None:
        return self.quantisation(name) if self.dtypes[name].kind in "iu" else None

    def unused_prefixes(self, count: int) -> list[str]:
        taken = {name.partition("/")[0] for node in self.nodes for name in (*node.inputs, *node.outputs)}
        names = (f"{NEW}{number}" for number in range(1, len(taken) + count + 1))
        return [f"{name}/" for name in names if name not in taken][:count]


def noise_for(graph: Graph) -> Tensors:
    """One example, for measurements that do not depend on the values."""
    rng = np.random.default_rng(0)
    return {name: rng.random(graph.shapes[name], np.float32) for name in graph.inputs}


def encoded(graph: Graph, examples: Tensors) -> Tensors:
    """As the model takes them."""
    return {
        name: grid.to_codes(examples[name])
        if (grid := graph.grid_of_codes(name))
        else examples[name].astype(graph.dtypes[name], copy=False)
        for name in graph.inputs
    }


def in_batches(examples: Tensors, size: int) -> Iterator[Tensors]:
    """The last is filled up with the first examples."""
    count = len(next(iter(examples.values())))
    for rows in np.resize(np.arange(count), count + -count % size).reshape(-1, size):
        yield {name: values[rows] for name, values in examples.items()}


class Runner:
    """Any tensors of a model, for any number of examples. Codes go in and come out as the floats that they mean."""

    def __init__(self, graph: Graph, outputs: Sequence[str], threads: int | None = None) -> None:
        self.graph = graph
        self.outputs = list(outputs)
        self.computed = [name for name in dict.fromkeys(outputs) if name not in graph.inputs]
        self.session = graph.session(self.computed or graph.outputs, threads or torch.get_num_threads())
        self.grids = {name: graph.grid_of_codes(name) for name in outputs}

    def __call__(self, examples: Tensors) -> list[np.ndarray]:
        count = len(examples[self.graph.inputs[0]])
        found = encoded(self.graph, examples)
        if self.computed:
            batches = in_batches(found, self.graph.fixed_batch_size or count)
            parts = zip(*map(self.session, batches), strict=True)
            found |= {name: np.concatenate(part)[:count] for name, part in zip(self.computed, parts, strict=True)}
        return [self._decoded(name, found[name]) for name in self.outputs]

    def _decoded(self, name: str, values: np.ndarray) -> np.ndarray:
        grid = self.grids[name]
        return grid.to_float(values) if grid else values.astype(np.float32, copy=False)
