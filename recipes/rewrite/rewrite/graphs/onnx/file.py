"""Reading an ONNX file, and what its nodes hold."""

from pathlib import Path
from typing import Any

import numpy as np

import auricle

from ..graph import MAX_BYTES, Graph

onnx: Any = auricle.import_extra("onnx", "onnx")

#: Which input of each multiplying operator is its weight.
WEIGHT_INPUT = dict.fromkeys(("Conv", "ConvTranspose", "ConvInteger", "Gemm", "MatMul", "MatMulInteger"), 1)
WEIGHT_INPUT |= dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), 3)
SHAPE_READERS = ("Shape", "Size")


def load_onnx(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf")
        size = model.ByteSize()
    except Exception as error:  # protobuf and onnx have many kinds
        raise auricle.InputError(f"{path} cannot be read as an ONNX model ({error}). Export it again.") from None
    if not model.graph.node or size >= MAX_BYTES:
        raise auricle.InputError(
            f"{path} has no graph, or is over the limit of 2 GiB with its weights. Choose another."
        )
    return model


def settings_of(node: Any) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


class ParsedGraph(Graph):
    """What the operators and the surgery read of an ONNX model."""

    model: Any
    protos: list[Any]
    shape_values: dict[str, Any]

    def constant(self, name: str) -> np.ndarray:
        raise NotImplementedError
