"""An ONNX model as a `Graph`: which tensors carry data, their shapes, and what each node costs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.export import open_onnx, require_onnx
from auricle.export.onnx import onnx_in_int8, opset_of, reads

from ...students.int8 import Grid
from ...students.layers import Shape
from ...students.student import Student
from ..graph import Block, Kinds, Node, Session, Tensors
from .file import SHAPE_READERS, WEIGHT_INPUT, ParsedGraph, load_onnx, onnx
from .operators import clip_limits, to_torch
from .surgery import extract, on_one_opset, splice
from .writer import TORCH_OPSETS, write_student

_OUTPUT_SCALE = dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6)
_OUTPUT_SCALE |= {"QuantizeLinear": 1, "QGemm": 7}
_KEEP_THE_SIGN = "AveragePool GlobalAveragePool ReduceMean Flatten Reshape Identity DequantizeLinear".split()


class OnnxGraph(ParsedGraph):
    """Shapes come from running the model, as inference gives up on many real ones."""

    file_name = "model.onnx"
    channels_last = False
    pads_at_end = False
    int8_throughout = False
    weight_bits = 7  # with 8, x86 processors that lack VNNI can overflow
    runtimes = ("onnxruntime",)
    kinds = Kinds(
        layers={*WEIGHT_INPUT, "DynamicQuantizeLinear"},
        plain_trailing=set("BatchNormalization Relu MaxPool Identity Dropout QuantizeLinear DequantizeLinear".split()),
        other_trailing=set(
            "Clip LeakyRelu PRelu Elu Gelu Sigmoid Tanh HardSigmoid HardSwish Erf Add Mul Div AveragePool Cast".split()
        ),
        conversions={"QuantizeLinear", "DequantizeLinear", "Identity"},
        softmax="Softmax",
    )

    def __init__(self, path: Path, input_shape: Sequence[int] = (), model: Any = None) -> None:
        require_onnx()
        self.model = load_onnx(path) if model is None else model
        self.input_shape = tuple(input_shape)
        graph = self.model.graph
        self.protos = list(graph.node)
        self.constants = {each.name: each for each in graph.initializer}
        self.constants |= {
            n.output[0]: n.attribute[0].t
            for n in self.protos
            if n.op_type == "Constant" and n.attribute[0].name == "value"
        }
        declared = {each.name: each.type.tensor_type for each in graph.input if each.name not in self.constants}
        if not declared:
            raise auricle.InputError(f"{path} has no input. Export it again.")
        nodes = [Node(n.op_type, tuple(reads(n)), tuple(filter(None, n.output))) for n in self.protos]
        super().__init__(path, nodes, list(declared), [each.name for each in graph.output], SHAPE_READERS)
        self._measure(declared)

    def operations(self, indices: Iterable[int]) -> int:
        total = 0
        for node in (self.protos[index] for index in indices):
            if node.op_type in WEIGHT_INPUT and node.output[0] in self.flowing:
                first, weight = (self._whole_shapes[node.input[at]] for at in (0, WEIGHT_INPUT[node.op_type]))
                output = self._whole_shapes[node.output[0]]
                if "Conv" in node.op_type:
                    total += math.prod(first if node.op_type == "ConvTranspose" else output) * math.prod(weight[1:])
                else:
                    total += math.prod(output) * (
                        math.prod(weight) // output[-1] if "Gemm" in node.op_type else first[-1]
                    )
        return total // self._batch_size

    def parameters(self, indices: Iterable[int]) -> int:
        waiting = [name for index in indices for name in self.nodes[index].inputs]
        seen = set()
        while waiting:
            if (name := waiting.pop()) not in seen and name not in self.flowing:
                seen.add(name)
                waiting += self.nodes[self.producer[name]].inputs if name in self.producer else []
        tensors = [self.constants[name] for name in seen if name in self.constants]
        return sum(math.prod(each.dims) for each in tensors if each.data_type != onnx.TensorProto.INT64)

    def activation_bytes(self) -> dict[str, int]:
        examples = 1 if self.fixed_batch_size else self._batch_size
        names = (name for name in self.dtypes if name in self.flowing)
        return {name: math.prod(self._whole_shapes[name]) * self.dtypes[name].itemsize // examples for name in names}

    def quantisation(self, name: str) -> Grid | None:
        made_by = self.protos[self.producer[name]] if name in self.producer else None
        places = []
        if self.dtypes[name].kind == "f":
            places += [(made_by, 1)] if made_by and made_by.op_type == "DequantizeLinear" else []
        else:
            places += (
                [(made_by, _OUTPUT_SCALE[made_by.op_type])] if made_by and made_by.op_type in _OUTPUT_SCALE else []
            )
            users = (self.protos[index] for index in self.consumers[name])
            places += [
                (n, list(n.input).index(name) + 1)
                for n in users
                if n.op_type.startswith(("Dequant", "QLinear", "QGemm"))
            ]
        for node, at in places:
            found = [self.constant(each) for each in node.input[at : at + 2] if each in self.constants]
            if len(found) == 2 and found[0].size == 1:
                return Grid(found[0].reshape(()), found[1].reshape(()))
        return None

    def constant(self, name: str) -> np.ndarray:
        """A tensor that does not depend on the inputs, such as a weight that was dequantised."""
        return onnx.numpy_helper.to_array(self.constants[name]) if name in self.constants else self._derived[name]

    def effect(self, index: int) -> str:
        node = self.protos[index]
        if node.op_type == "Clip":
            return "relu6" if clip_limits(self, node) == [0, 6] else "other"
        grid = self.quantisation(node.output[0]) if node.op_type.startswith(("QuantizeLinear", "QLinear")) else None
        if node.op_type == "Relu" or (grid is not None and grid.ends()[0] == 0):
            return "relu"
        if node.op_type == "MaxPool":
            return "max_pool"
        return "keeps_sign" if node.op_type in _KEEP_THE_SIGN else "other"

    def is_quantised(self, block: Block) -> bool:
        return super().is_quantised(block) or any(self.nodes[n].kind == "DynamicQuantizeLinear" for n in block.nodes)

    def may_refuse_students(self) -> bool:
        return opset_of(self.model) not in TORCH_OPSETS

    def to_torch(self, index: int) -> torch.nn.Module:
        return to_torch(self, self.protos[index])

    def session(self, outputs: Sequence[str], threads: int) -> Session:
        probe = onnx.ModelProto()
        declared = set(self.outputs)
        probe.CopyFrom(self.model)
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name not in declared)
        session = open_onnx(self.path, threads, "cpu", probe)

        def run(batch: Tensors) -> list[np.ndarray]:
            try:
                return session.run(list(outputs), batch)
            except Exception as error:  # onnxruntime's kinds have no common base
                shapes = " and ".join(str(list(each.shape)) for each in batch.values())
                raise auricle.InputError(
                    f"{self.path} fails on an input of {shapes} ({str(error)[:300]}). Check input_shape."
                ) from None

        return run

    def extract(self, block: Block) -> "OnnxGraph":
        return OnnxGraph(self.path, (), extract(self, block))

    def splice(self, students: Mapping[Block, Student]) -> "OnnxGraph":
        opset = opset_of(self.model)
        parts = [write_student(student, self.shapes[block.input], opset) for block, student in students.items()]
        lowest = 13 if any(student.int8 for student in students.values()) else 1
        model, parts = on_one_opset(self, parts, lowest)
        graph = self if model is self.model else OnnxGraph(self.path, self.input_shape, model)
        return OnnxGraph(self.path, self.input_shape, splice(graph, dict(zip(students, parts, strict=True))))

    def in_int8(self, batches: Iterable[Tensors], weight_bits: int) -> "OnnxGraph":
        return OnnxGraph(self.path, self.input_shape, onnx_in_int8(self.model, batches, full_range=weight_bits == 8))

    def to_bytes(self) -> bytes:
        return self.model.SerializeToString()

    def reopened(self, content: bytes) -> "OnnxGraph":
        return OnnxGraph(self.path, self.input_shape, onnx.ModelProto.FromString(content))

    def _sides(self, name: str, declared: Any, is_alone: bool) -> Shape:
        """Of one example. Among several inputs, input_shape is for those that leave an axis free."""
        sides: list[Any] = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.shape.dim][1:]
        if self.input_shape and (is_alone or None in sides):
            sides = list(self.input_shape)
        is_known = all(type(side) is int and side > 0 for side in sides) and bool(sides or not is_alone)
        if not is_known or math.prod(sides) > 2**28:
            raise auricle.InputError(
                f"One example of '{name}' in {self.path} has the shape {sides}. Give its sizes, such as "
                "--input_shape=[3,224,224]."
            )
        return tuple(sides)

    def _measure(self, declared: dict[str, Any]) -> None:
        first_axes = (dim.dim_value for each in declared.values() for dim in each.shape.dim[:1])
        self.fixed_batch_size = next((size for size in first_axes if size > 0), None)
        sides = {name: self._sides(name, each, len(declared) == 1) for name, each in declared.items()}
        dtypes = {name: onnx.helper.tensor_dtype_to_np_dtype(each.elem_type) for name, each in declared.items()}
        names = list(self.producer)
        rng = np.random.default_rng(0)
        runs = []
        session = self.session(names, torch.get_num_threads())
        for size in [self.fixed_batch_size] if self.fixed_batch_size else [3, 2]:
            values = {name: rng.random((size, *sides[name])).astype(dtypes[name]) for name in declared}
            values |= dict(zip(names, session(values), strict=True))
            values = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
            read = {n.outputs[0]: values[n.outputs[0]] for n in self.nodes if n.kind in SHAPE_READERS}
            runs.append((size, {name: value.shape for name, value in values.items()}, read))
        self.dtypes = {name: value.dtype for name, value in values.items()}
        self._derived = {name: value for name, value in values.items() if name not in self.flowing}
        (larger, shapes, read) = runs[0]
        (self._batch_size, self._whole_shapes, read_last) = runs[-1]
        self.shapes = {
            name: shape[1:]
            for name, shape in self._whole_shapes.items()
            if name in self.flowing and shape[:1] == (self._batch_size,) and shapes[name] == (larger, *shape[1:])
        }
        self._whole_shapes |= {name: tuple(each.dims) for name, each in self.constants.items()}
        #: What each Shape node gives, as `constant + batch size * slope`.
        self.shape_values = {
            name: (value - self._batch_size * (read[name] - value), read[name] - value)
            for name, value in read_last.items()
        }
