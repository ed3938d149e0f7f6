"""A `Network` in TFLite. ai-edge-litert runs it, and its schema edits the flatbuffer, without TensorFlow."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from auricle.errors import InputError, import_extra
from auricle.export.network import Heads, Network
from auricle.export.onnx.conversion import SMALLEST_HALVED
from auricle.export.tflite.editor import Editor
from auricle.export.tflite.flatbuffer import kind_of, pack, schema, unpack
from auricle.export.tflite.int8 import tflite_in_int8
from auricle.systems import usable_cores

_AFTER_A_LAYER = ("ADD", "LOGISTIC", "SOFTMAX", "RESHAPE", "DEQUANTIZE")
_WITH_WEIGHTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class TfliteNetwork(Network):
    suffix = ".tflite"

    def __init__(self, path: Path, threads: int = 0, changed: bytes | None = None) -> None:
        runtime = import_extra("ai_edge_litert.interpreter", "tflite")
        self.threads = threads
        self._content = path.read_bytes() if changed is None else changed
        try:
            self._interpreter = runtime.Interpreter(model_content=self._content, num_threads=threads or usable_cores())
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is not a model that LiteRT can run ({error}). Export it again.") from None
        inputs = self._interpreter.get_input_details()
        shapes = [[int(size) if size > 0 else None for size in each["shape_signature"]] for each in inputs]
        super().__init__(path, shapes, all(each["dtype"] == np.float32 for each in inputs))
        # Many files that declare a free batch work only at the size that they were converted with.
        self.fixed_batch_size = int(inputs[0]["shape"][0]) if self.has_batch_axis else 1
        self._input = inputs[0]["index"]
        self._is_allocated = False
        self._outputs = Changes(self._content).outputs()

    @property
    def outputs(self) -> list[str]:
        return list(self._outputs)

    def content(self) -> bytes:
        return self._content

    def cut_at(self, tensor: str, samples: int) -> Self:
        graph = self._for_windows_of(samples)
        index = self._find(graph, tensor)
        graph.keep_what_makes(index)
        return self._of(graph, {tensor: index})

    def also_giving(self, tensor: str, samples: int) -> Self:
        graph = self._for_windows_of(samples)
        outputs = self._outputs | {tensor: self._find(graph, tensor)}
        for name, index in outputs.items():
            if graph.tensors[index].type != schema.TensorType.FLOAT32:
                shape = graph.tensors[index].shape
                outputs[name] = graph.append("DEQUANTIZE", schema.DequantizeOptionsT(), [index], f"{name}/f", shape)
        return self._of(graph, outputs)

    def with_heads(self, heads: Heads, keep_embedding: bool = True) -> Self:
        graph = Changes(self._content)
        embedding = self._outputs["embedding"]
        outputs = {}
        for name, (weights, biases) in heads.items():
            inputs = [embedding, graph.constant(f"{name}/weights", weights), graph.constant(f"{name}/biases", biases)]
            shape = [self.fixed_batch_size, len(biases)]
            outputs[name] = graph.append("FULLY_CONNECTED", schema.FullyConnectedOptionsT(), inputs, name, shape)
        return self._of(graph, outputs | ({"embedding": embedding} if keep_embedding else {}))

    def halved(self) -> Self:
        graph = Changes(self._content)
        layers = [operator for operator in graph.main.operators if graph.kind(operator) in _WITH_WEIGHTS]
        for index in sorted({layer.inputs[1] for layer in layers}):
            graph.store_in_fp16(index)
        return self._of(graph, self._outputs)

    def _in_int8(self, batches: Iterable[np.ndarray]) -> Self:
        return type(self)(self.path, self.threads, tflite_in_int8(self._content, ([batch] for batch in batches)))

    def _for_windows_of(self, samples: int) -> "Changes":
        graph = Changes(self._content)
        waveform = graph.main.tensors[self._input]
        waveform.shape[self.time_axis] = samples
        waveform.shapeSignature = None
        return graph

    def _find(self, graph: "Changes", tensor: str) -> int:
        made = {graph.name(index): index for operator in graph.main.operators for index in operator.outputs or []}
        if (index := (made | self._outputs).get(tensor)) is None:
            raise self._lacks(tensor, list(made))
        return index

    def _invoke(self, outputs: Sequence[str], batch: np.ndarray) -> list[np.ndarray]:
        if not self._is_allocated:  # not before: a part that will be cut off may have operators that LiteRT lacks
            self._interpreter.allocate_tensors()
            self._is_allocated = True
        self._interpreter.set_tensor(self._input, batch)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(self._outputs[name]) for name in outputs]

    def _before_last_layer(self) -> str | None:
        graph = Changes(self._content)
        maker = {index: operator for operator in graph.main.operators for index in operator.outputs or []}
        operator = maker.get(graph.main.outputs[0])
        while operator is not None and graph.kind(operator) in _AFTER_A_LAYER:
            operator = maker.get(operator.inputs[0])
        is_layer = operator is not None and graph.kind(operator) == "FULLY_CONNECTED"
        return graph.name(operator.inputs[0]) if operator and is_layer else None

    def _averaged(self, width: int) -> Self:
        graph = Changes(self._content)
        clips = self.fixed_batch_size or 1
        values = graph.main.outputs[0]
        shape = self._interpreter.get_tensor(values).shape  # as it last ran: a file may not state it
        if graph.main.tensors[values].type != schema.TensorType.FLOAT32:
            values = graph.append("DEQUANTIZE", schema.DequantizeOptionsT(), [values], "embedding/floats", shape)
        in_rows = [clips, int(np.prod(shape)) // (clips * width), width]
        wanted = graph.constant("embedding/shape", np.array(in_rows, np.int32))
        rows = graph.append("RESHAPE", None, [values, wanted], "embedding/rows", in_rows)
        axis = graph.constant("embedding/axis", np.array([1], np.int32))
        mean = graph.append("MEAN", schema.ReducerOptionsT(), [rows, axis], "embedding", [clips, width])
        return self._of(graph, {"embedding": mean})

    def _of(self, graph: "Changes", outputs: dict[str, int]) -> Self:
        return type(self)(self.path, self.threads, graph.packed(outputs))


class Changes(Editor):
    """The edits that a `Network` makes, all in float32."""

    def __init__(self, content: bytes) -> None:
        super().__init__(unpack(content))

    def name(self, index: int) -> str:
        return _text(self.tensors[index].name)

    def kind(self, operator: Any) -> str:
        return kind_of(self.model.operatorCodes[operator.opcodeIndex])

    def outputs(self) -> dict[str, int]:
        """By a signature's names, where there is one: the tensors' own are like StatefulPartitionedCall:0."""
        signatures = [each for each in self.model.signatureDefs or [] if each.subgraphIndex == 0]
        names = {each.tensorIndex: _text(each.name) for signature in signatures[:1] for each in signature.outputs}
        return {names.get(index, self.name(index)): index for index in self.main.outputs}

    def constant(self, name: str, values: np.ndarray) -> int:
        return self.add_tensor(name, values.shape, values.dtype, values)

    def append(self, kind: str, options: Any, inputs: list[int], name: str, shape: Sequence[Any]) -> int:
        """A last operator. Returns its output."""
        output = self.add_tensor(name, shape, np.float32)
        self.places.append([self.operator(kind, 1, inputs, output, options)])
        return output

    def store_in_fp16(self, index: int) -> None:
        """Large float32 weights become the output of an operator that widens a copy of half the size."""
        tensor = self.tensors[index]
        stored = self.model.buffers[tensor.buffer].data
        if tensor.type != schema.TensorType.FLOAT32 or stored is None or len(stored) < 4 * SMALLEST_HALVED:
            return
        values = np.frombuffer(stored, np.float32).reshape(tensor.shape)
        halves = self.constant(f"{self.name(index)}/fp16", values.astype(np.float16))
        tensor.buffer = 0
        self.places[0].insert(0, self.operator("DEQUANTIZE", 3, [halves], index, schema.DequantizeOptionsT()))

    def packed(self, outputs: dict[str, int]) -> bytes:
        """The file, with these outputs and one signature."""
        self.main.outputs = list(outputs.values())
        signature = schema.SignatureDefT(signatureKey="serving_default")
        signature.inputs = [schema.TensorMapT("waveform", self.main.inputs[0])]
        signature.outputs = [schema.TensorMapT(name, index) for name, index in outputs.items()]
        self.model.signatureDefs = [signature]
        return pack(self.finished())


def _text(name: bytes | str | None) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name or ""
