"""A TFLite model as a `Graph`. That is its first subgraph: any others are carried along as they are."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.export import open_network
from auricle.export.tflite import ABSENT, Editor, kind_of, pack, schema, tflite_in_int8, unpack, with_folded_front_end

from ...students.int8 import Grid
from ...students.layers import Unsupported
from ...students.student import Student
from ..graph import Block, Kinds, Node, Session, Tensors
from .file import ParsedGraph, dtype_of, grid_of, is_scaled, values_of
from .micro import micro_session
from .operators import to_torch
from .writer import SUPPORTED, Writer

_runtime: Any = auricle.import_extra("ai_edge_litert.interpreter", "tflite")

_LAYERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}
_KEEP_THE_SIGN = {"AVERAGE_POOL_2D", "MEAN", "RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE"}
_FUSED = {schema.ActivationFunctionType.RELU: "relu", schema.ActivationFunctionType.RELU6: "relu6"}


class TFLiteGraph(ParsedGraph):
    """Shapes come from running the model: a file stores 1 for each size that its converter could not work out."""

    file_name = "model.tflite"
    channels_last = True
    pads_at_end = True
    int8_throughout = True
    weight_bits = 8
    runtimes = ("litert", "tflite-micro")
    kinds = Kinds(
        layers=_LAYERS,
        plain_trailing={"RELU", "RELU6", "MAX_POOL_2D"},
        other_trailing={"LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "PRELU", "ELU", "GELU", "ADD", "MUL"},
        conversions={"QUANTIZE", "DEQUANTIZE"},
        softmax="SOFTMAX",
    )

    def __init__(self, path: Path, input_shape: Sequence[int] = (), content: bytes | None = None) -> None:
        self.path = path
        self.content = path.read_bytes() if content is None else content
        # It verifies the file, which the schema's Python code would trust. A delegate would hide tensors' shapes.
        interpreter = self._interpreter(self.content, 1, _runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        self.model = unpack(self.content)
        self.main = main = self.model.subgraphs[0]
        if not main.inputs or not main.outputs:
            raise auricle.InputError(f"{path} has no input or no output. Convert it again.")
        self.names = names = _short_names(main)
        self.tensors = dict(zip(names, main.tensors, strict=True))

        def named(places: list[int] | None) -> list[str]:
            return [names[place] for place in places or [] if place != ABSENT]

        nodes = [
            Node(
                kind_of(self.model.operatorCodes[each.opcodeIndex]), tuple(named(each.inputs)), (*named(each.outputs),)
            )
            for each in main.operators
        ]
        super().__init__(path, nodes, named(main.inputs), named(main.outputs))
        self._check(input_shape)
        self._measure(interpreter)
        self._batch_size = self.fixed_batch_size = self.tensors[self.inputs[0]].shape[0]
        self.dtypes = {name: dtype_of(tensor) for name, tensor in self.tensors.items()}
        self.shapes = {
            name: tuple(tensor.shape[1:])
            for name, tensor in self.tensors.items()
            if name in self.flowing and tensor.shape and tensor.shape[0] == self._batch_size
        }
        self.aliases = {_text(tensor.name): name for name, tensor in self.tensors.items()}
        for signature in self.model.signatureDefs or []:
            if signature.subgraphIndex == 0:
                ends = (*signature.outputs, *signature.inputs)
                self.aliases |= {_text(each.name): names[each.tensorIndex] for each in ends}

    def _check(self, input_shape: Sequence[int]) -> None:
        if any(each.name == b"OfflineMemoryAllocation" for each in self.model.metadata or []):
            raise auricle.InputError(
                f"{self.path} has a memory plan, which a rewrite would spoil. Give it without one."
            )
        if any(each.isVariable for each in self.main.tensors) or any(n.kind == "VAR_HANDLE" for n in self.nodes):
            raise auricle.InputError(
                f"{self.path} keeps a state between calls. Convert it with that state as an input."
            )
        shapes = {name: self.tensors[name].shapeSignature or self.tensors[name].shape or [] for name in self.inputs}
        batch_sizes = {tuple(self.tensors[name].shape or [])[:1] for name in self.inputs}
        if len(batch_sizes) != 1 or () in batch_sizes or any(-1 in shape[1:] for shape in shapes.values()):
            raise auricle.InputError(
                f"{self.path} takes {shapes}. Convert it with the batch as each input's first axis, and the rest fixed."
            )
        if input_shape and list(input_shape) not in (shape[1:] for shape in shapes.values()):
            raise auricle.InputError(f"{self.path} takes {shapes}, which cannot be changed. Leave out input_shape.")

    def _measure(self, interpreter: Any) -> None:
        """Give each computed tensor the shape that it has in a call. Rewrites are saved with those."""
        for details in interpreter.get_input_details():
            interpreter.set_tensor(details["index"], np.ones(details["shape"], details["dtype"]))
        self._invoke(interpreter)
        for details in interpreter.get_tensor_details():
            if details["index"] < len(self.names) and (name := self.names[details["index"]]) in self.producer:
                self.tensors[name].shape = details["shape"].tolist()

    def operations(self, indices: Iterable[int]) -> int:
        total = 0
        for node in (self.nodes[index] for index in indices):
            if node.kind not in _LAYERS or node.outputs[0] not in self.flowing:
                continue
            first, kernel, output = (self.tensors[name].shape for name in (*node.inputs[:2], node.outputs[0]))
            if node.kind == "TRANSPOSE_CONV":
                total += math.prod(self.tensors[node.inputs[2]].shape[:-1]) * math.prod(kernel)
            elif node.kind == "BATCH_MATMUL":
                total += math.prod(output) * math.prod(first[-2:]) // output[-2]
            else:
                total += math.prod(output[:-1]) * math.prod(kernel)
        return total // self._batch_size

    def parameters(self, indices: Iterable[int]) -> int:
        names = {name for index in indices for name in self.nodes[index].inputs} - self.flowing
        tensors = [self.tensors[name] for name in {self._stored_as(name) for name in names}]
        return sum(math.prod(each.shape or []) for each in tensors if dtype_of(each).kind == "f" or is_scaled(each))

    def activation_bytes(self) -> dict[str, int]:
        tensors = {name: each for name, each in self.tensors.items() if name in self.producer or name in self.inputs}
        return {name: math.prod(each.shape or []) * dtype_of(each).itemsize for name, each in tensors.items()}

    def quantisation(self, name: str) -> Grid | None:
        return grid_of(self.tensors[name])

    def constant(self, name: str) -> np.ndarray:
        return values_of(self.model, self.tensors[self._stored_as(name)])

    def _stored_as(self, name: str) -> str:
        """A weight may be stored in 16 or 8 bits, and unpacked by an operator."""
        node = self.nodes[self.producer[name]] if name in self.producer else None
        return node.inputs[0] if node and node.kind == "DEQUANTIZE" else name

    def effect(self, index: int) -> str:
        kind = self.nodes[index].kind
        grid = self.quantisation(self.nodes[index].outputs[0])
        fused = getattr(self.main.operators[index].builtinOptions, "fusedActivationFunction", None)
        if kind in ("MAX_POOL_2D", *_KEEP_THE_SIGN) and fused not in _FUSED:
            return "max_pool" if kind == "MAX_POOL_2D" else "keeps_sign"
        if fused in _FUSED or kind in ("RELU", "RELU6"):
            return _FUSED.get(fused, kind.lower())
        return "relu" if grid and grid.ends()[0] == 0 else "other"

    def to_torch(self, index: int) -> torch.nn.Module:
        return to_torch(self, self.nodes[index], self.main.operators[index].builtinOptions)

    def session(self, outputs: Sequence[str], threads: int) -> Session:
        content = self.content
        places = [self.names.index(name) for name in outputs]
        if not set(outputs) <= set(self.outputs):  # other tensors are overwritten as the model runs
            probe = copy.copy(self.model)
            main = copy.copy(self.main)
            main.outputs = list(dict.fromkeys([*main.outputs, *places]))
            probe.subgraphs = [main, *probe.subgraphs[1:]]
            probe.signatureDefs = None
            content = pack(probe)
        interpreter = self._interpreter(content, threads)

        def run(batch: Tensors) -> list[np.ndarray]:
            for name, place in zip(self.inputs, self.main.inputs, strict=True):
                interpreter.set_tensor(place, batch[name])
            self._invoke(interpreter)
            return [interpreter.get_tensor(place) for place in places]

        return run

    def session_in(self, runtime: str, threads: int) -> Session:
        return micro_session(self) if runtime == "tflite-micro" else super().session_in(runtime, threads)

    def _invoke(self, interpreter: Any) -> None:
        try:
            interpreter.invoke()
        except RuntimeError as error:
            raise auricle.InputError(f"{self.path} fails on its input ({str(error)[:300]}). Check both.") from None

    def _interpreter(self, content: bytes, threads: int, kernels: Any = _runtime.OpResolverType.AUTO) -> Any:
        try:
            interpreter = _runtime.Interpreter(
                model_content=content, num_threads=threads, experimental_op_resolver_type=kernels
            )
            interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise auricle.InputError(
                f"{self.path} is not a TFLite model that LiteRT can run ({' '.join(str(error).split())[:300]}). "
                "Convert it again, with built-in operators only."
            ) from None
        return interpreter

    def extract(self, block: Block) -> "TFLiteGraph":
        editor = Editor(self.model)
        start = self.names.index(block.input)
        editor.keep_only(block.nodes, start, self.names.index(block.output))
        first = editor.tensors[start] = copy.copy(editor.tensors[start])
        if first.shapeSignature:  # only the batch stays free
            first.shapeSignature = [first.shapeSignature[0], *first.shape[1:]]
        return TFLiteGraph(self.path, (), pack(editor.finished(self._constant_nodes())))

    def splice(self, students: Mapping[Block, Student]) -> "TFLiteGraph":
        editor = Editor(self.model)
        for (block, student), prefix in zip(students.items(), self.unused_prefixes(len(students)), strict=True):
            ends = self.names.index(block.input), self.names.index(block.output)
            try:
                steps = student.steps(self.shapes[block.input], student.int8)
                editor.replace(block.nodes, Writer(editor, prefix, steps, *ends).write())
            except Unsupported as error:
                raise auricle.InputError(
                    f"The replacement cannot be written as TFLite, as it uses {error}. Build it from {SUPPORTED}."
                ) from None
        return TFLiteGraph(self.path, (), pack(editor.finished(self._constant_nodes()), self.content))

    def in_int8(self, batches: Iterable[Tensors], weight_bits: int) -> "TFLiteGraph":
        in_order = ([batch[name] for name in self.inputs] for batch in batches)
        return self.reopened(tflite_in_int8(self.content, in_order))

    def with_faster_front_end(self) -> "TFLiteGraph":
        is_waveform = len(self.inputs) == len(self.shapes[self.inputs[0]]) == 1
        if not is_waveform or self.path.suffix != ".tflite" or not any(node.kind == "RFFT2D" for node in self.nodes):
            return self
        network = open_network(self.path, 1)
        folded = with_folded_front_end(network)
        return self if folded is network else self.reopened(folded.content())

    def _constant_nodes(self) -> set[int]:
        return {index for index, node in enumerate(self.nodes) if node.outputs and not self.data_inputs(index)}

    def to_bytes(self) -> bytes:
        return self.content

    def reopened(self, content: bytes) -> "TFLiteGraph":
        return TFLiteGraph(self.path, (), content)


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _short_names(subgraph: Any) -> list[str]:
    """The converter joins the names of all that it fused with `;`. The first will do, with a number if it is shared.

    A bias often has its layer's name, so those that carry data are asked first.
    """
    names = [_text(tensor.name).partition(";")[0] for tensor in subgraph.tensors]
    carriers = {*subgraph.inputs, *(place for operator in subgraph.operators for place in operator.outputs or [])}
    counts = Counter(names[place] for place in carriers - {ABSENT})
    return [
        name if name and place in carriers and counts[name] == 1 else f"{name}#{place}"
        for place, name in enumerate(names)
    ]
