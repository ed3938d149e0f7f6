"""A `Network` in ONNX. Running one needs only onnxruntime, and changing one the `onnx` extra."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from auricle.errors import import_extra
from auricle.export.network import Heads, Network
from auricle.export.onnx.conversion import Proto, open_onnx, with_fp16_weights
from auricle.export.onnx.editor import append_node, copy_of, drop_unused, opset_of, set_input_size
from auricle.export.onnx.int8 import onnx_in_int8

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
        return import_extra("onnx", "onnx").load(self.path) if self._changed is None else copy_of(self._changed)

    def cut_at(self, tensor: str, samples: int) -> Self:
        model = self._copy_that_has(tensor, samples)
        del model.graph.output[:]
        model.graph.output.add(name=tensor)
        drop_unused(model.graph)
        return self._of(model)

    def also_giving(self, tensor: str, samples: int) -> Self:
        if tensor in self.outputs:
            return self
        model = self._copy_that_has(tensor, samples)
        model.graph.output.add(name=tensor)
        return self._of(model)

    def with_heads(self, heads: Heads, keep_embedding: bool = True) -> Self:
        model = self.proto()
        embedding = model.graph.output.pop()
        for name, (weights, biases) in heads.items():
            append_node(model, "Gemm", name, "embedding", weights, biases, transB=1)
            self._declare(model, name, len(biases))
        if keep_embedding:
            model.graph.output.append(embedding)
        return self._of(model)

    def halved(self) -> Self:
        return self._of(with_fp16_weights(self.proto(), keep=".mel."))

    def _in_int8(self, batches: Iterable[np.ndarray]) -> Self:
        return self._of(onnx_in_int8(self.proto(), ({self.input_name: batch} for batch in batches)))

    def _copy_that_has(self, tensor: str, samples: int) -> Proto:
        model = self.proto()
        made = [name for node in model.graph.node for name in node.output]
        if tensor not in made:
            raise self._lacks(tensor, made)
        set_input_size(model, self.input_name, self.time_axis, samples)
        return model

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
        floats = append_node(
            model, "Cast", "embedding/floats", model.graph.output.pop().name, to=onnx.TensorProto.FLOAT
        )
        rows = append_node(model, "Reshape", "embedding/rows", floats, np.array([clips, -1, width]))
        if opset_of(model) >= _AXES_ARE_INPUTS:
            append_node(model, "ReduceMean", "embedding", rows, np.array([1]), keepdims=0)
        else:
            append_node(model, "ReduceMean", "embedding", rows, axes=[1], keepdims=0)
        self._declare(model, "embedding", width)
        return self._of(model)

    def _declare(self, model: Proto, output: str, width: int) -> None:
        import onnx

        shape = [self.fixed_batch_size or "batch", width]
        model.graph.output.append(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))

    def _of(self, model: Proto) -> Self:
        return type(self)(self.path, self.threads, self.device, model)
