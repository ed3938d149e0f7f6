"""A `Network` in ONNX. Running one needs only onnxruntime, and changing one the `onnx` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from auricle.errors import import_extra
from auricle.export.network import Heads, Network
from auricle.export.onnx.conversion import Proto, open_onnx, with_fp16_weights

_AFTER_A_LAYER = ("Add", "Sigmoid", "Softmax", "LogSoftmax", "Identity", "Reshape", "Cast")
_AXES_ARE_INPUTS = 18  # from this opset on


class OnnxNetwork(Network):
    suffix = ".onnx"

    def __init__(self, path: Path, threads: int = 0, device: str = "auto", changed: Proto = None) -> None:
        self.threads = threads
        self.device = device
        self._changed = changed
        self._session = open_onnx(path, threads, device, changed)
        inputs = self._session.get_inputs()
        shapes = [[size if isinstance(size, int) and size > 0 else None for size in each.shape] for each in inputs]
        super().__init__(path, shapes, all(each.type == "tensor(float)" for each in inputs))
        self.input_name = inputs[0].name

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self._session.get_outputs()]

    def content(self) -> bytes:
        return self.proto().SerializeToString()

    def proto(self) -> Proto:
        """A copy to change."""
        onnx = import_extra("onnx", "onnx")
        if self._changed is None:
            return onnx.load(self.path)
        copy = onnx.ModelProto()
        copy.CopyFrom(self._changed)
        return copy

    def cut_at(self, tensor: str, samples: int) -> Self:
        model = self.proto()
        made = [name for node in model.graph.node for name in node.output]
        if tensor not in made:
            raise self._lacks(tensor, made)
        set_input_size(model, self.input_name, self.time_axis, samples)
        del model.graph.output[:]
        model.graph.output.add(name=tensor)
        import_extra("onnxscript.optimizer", "onnx").remove_unused_nodes(model)
        return self._of(model)

    def with_heads(self, heads: Heads, keep_embedding: bool = True) -> Self:
        model = self.proto()
        embedding = model.graph.output.pop()
        for name, (weights, biases) in heads.items():
            _append(model, "Gemm", name, "embedding", weights, biases, transB=1)
            self._declare(model, name, len(biases))
        if keep_embedding:
            model.graph.output.append(embedding)
        return self._of(model)

    def halved(self) -> Self:
        return self._of(with_fp16_weights(self.proto(), keep=".mel."))

    def _invoke(self, outputs: Sequence[str], batch: np.ndarray) -> list[np.ndarray]:
        return self._session.run(list(outputs), {self.input_name: batch})

    def _before_last_layer(self) -> str | None:
        maker = {name: node for node in self.proto().graph.node for name in node.output}
        node = maker.get(self.outputs[0])
        while node is not None and node.op_type in _AFTER_A_LAYER:
            node = next((maker[name] for name in node.input if name in maker), None)
        return node.input[0] if node is not None and node.op_type in ("Gemm", "MatMul") else None

    def _averaged(self, width: int) -> Self:
        import onnx

        model = self.proto()
        clips = self.fixed_batch_size or 0  # 0 keeps the axis as it is
        floats = _append(model, "Cast", "embedding/floats", model.graph.output.pop().name, to=onnx.TensorProto.FLOAT)
        rows = _append(model, "Reshape", "embedding/rows", floats, np.array([clips, -1, width]))
        if next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")) >= _AXES_ARE_INPUTS:
            _append(model, "ReduceMean", "embedding", rows, np.array([1]), keepdims=0)
        else:
            _append(model, "ReduceMean", "embedding", rows, axes=[1], keepdims=0)
        self._declare(model, "embedding", width)
        return self._of(model)

    def _declare(self, model: Proto, output: str, width: int) -> None:
        import onnx

        shape = [self.fixed_batch_size or "batch", width]
        model.graph.output.append(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))

    def _of(self, model: Proto) -> Self:
        return type(self)(self.path, self.threads, self.device, model)


def set_input_size(model: Proto, name: str, axis: int, size: int) -> None:
    declared = next(each for each in model.graph.input if each.name == name)
    declared.type.tensor_type.shape.dim[axis].dim_value = size


def _append(model: Proto, kind: str, output: str, given: str, *constants: np.ndarray, **attributes: object) -> str:
    import onnx

    names = [f"{output}/{number}" for number in range(len(constants))]
    for name in (output, *names):
        _free_name(model, name)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants, names))
    model.graph.node.append(onnx.helper.make_node(kind, [given, *names], [output], **attributes))
    return output


def _free_name(model: Proto, name: str) -> None:
    """A tensor that has this name gets another."""
    graph = model.graph
    other = f"{name}/before/{len(graph.node)}"
    for names in (each for node in graph.node for each in (node.input, node.output) if name in each):
        names[:] = [other if each == name else each for each in names]
    for entry in (*graph.initializer, *graph.value_info, *graph.output):
        if entry.name == name:
            entry.name = other
