"""Plain int8 quantisation by each runtime's own quantiser: the baseline that a rewrite is compared with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def quantise_tflite(source: Path, target: Path, examples: Sequence[Sequence[np.ndarray]]) -> Path:
    """Int8 throughout, at the inputs and outputs too. Each example has a batch for each input."""
    from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper  # the converter's

    content = source.read_bytes()  # the calibrator only borrows it
    calibrator = CalibrationWrapper(content, [], [])
    calibrator.Prepare()
    for example in examples:
        calibrator.FeedTensor(list(example))
    int8 = np.dtype(np.int8).num
    int32 = np.dtype(np.int32).num
    target.write_bytes(calibrator.QuantizeModel(int8, int8, False, int8, int32, False, True))
    return target


def quantise_onnx(source: Path, target: Path, examples: Sequence[dict[str, np.ndarray]]) -> Path:
    """Its two-dimensional convolutions, with their pooling. A spectrogram's front end would not survive 8 bits."""
    import onnx
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Reader(CalibrationDataReader):
        batches = iter(examples)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.batches, None)

    graph = onnx.load(source).graph
    kernels = {each.name for each in graph.initializer if len(each.dims) == 4}
    first = next(place for place, node in enumerate(graph.node) if node.op_type == "Conv" and node.input[1] in kernels)
    kinds = ["Conv", "MaxPool", "Relu", "Concat"]
    names = [node.name for node in graph.node[:first]]
    quantize_static(
        source,
        target,
        Reader(),
        op_types_to_quantize=kinds,
        nodes_to_exclude=names,
        per_channel=True,
        reduce_range=True,
    )
    return target
