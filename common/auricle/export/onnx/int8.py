"""A float ONNX model in int8, by onnxruntime's own quantiser."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from auricle.errors import InputError, import_extra
from auricle.export.onnx.editor import opset_of, reads

_PER_CHANNEL_OPSET = 13
_KINDS = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"]


class _Batches:
    """As the quantiser asks for them."""

    def __init__(self, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
        self.batches = iter(batches)

    def get_next(self) -> Mapping[str, np.ndarray] | None:
        return next(self.batches, None)


def onnx_in_int8(model: Any, batches: Iterable[Mapping[str, np.ndarray]], full_range: bool = False) -> Any:
    """Its layers, sums and pooling, with the ranges that they have on the `batches`. Inputs and outputs stay floats.

    So does what comes before the first two-dimensional convolution, as a spectrogram would not survive 8 bits. Weights
    use 7 bits, as x86 processors without VNNI can overflow with the `full_range`.
    """
    onnx = import_extra("onnx", "onnx")
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        try:
            if opset_of(model) < _PER_CHANNEL_OPSET:
                model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
            onnx.save(model, path)
            quantization.quant_pre_process(path, path, skip_symbolic_shape=True)  # it folds norms into their layers
            prepared = onnx.load(path)
            for place, node in enumerate(prepared.graph.node):
                node.name = f"{node.op_type}_{place}"  # nodes are left out by name, and need have none
            quantization.quantize_static(
                prepared,
                path,
                _Batches(batches),
                op_types_to_quantize=_KINDS,
                nodes_to_exclude=_front_end(prepared.graph),
                activation_type=quantization.QuantType.QUInt8,  # with signed ones, x86 leaves many layers in floats
                per_channel=True,
                reduce_range=not full_range,
            )
        except (InputError, OSError):
            raise
        except Exception as error:  # their kinds have no common base
            problem = " ".join(str(error).split())[:300]
            raise InputError(f"onnxruntime cannot make the model int8 ({problem}). Keep it in floats.") from None
        quantised = onnx.load(path)
    del quantised.metadata_props[:]
    quantised.metadata_props.extend(model.metadata_props)
    return quantised


def _front_end(graph: Any) -> list[str]:
    """The nodes that compute the input of the first convolution over two axes."""
    kernels = {each.name for each in graph.initializer if len(each.dims) == 4}
    first = next((node for node in graph.node if node.op_type == "Conv" and node.input[1] in kernels), None)
    needed = {first.input[0]} if first else set()
    names = []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            names.append(node.name)
            needed.update(reads(node))
    return names
