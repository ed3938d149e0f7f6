"""Writing a module as one ONNX file, and checking in onnxruntime that it computes the same."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from auricle.errors import GuardError, InputError, import_extra
from auricle.export.onnx.editor import copy_of

Proto = Any  # onnx.ModelProto. Both packages are optional.
Session = Any  # onnxruntime.InferenceSession
MAX_BYTES = 2**31  # of one protobuf file
SMALLEST_HALVED = 1024  # values; biases and norms are not worth their rounding


def require_onnx(model: torch.nn.Module | None = None) -> None:
    """Call it before training, so that a missing package or too large a model does not show only at the export."""
    if model is not None:
        _check_size(model)
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx")


def to_onnx(
    module: torch.nn.Module,
    example: torch.Tensor,
    name: str,
    outputs: Sequence[str],
    free_batch: bool,
    opset: int | None = None,
    free_length: bool = False,
) -> Proto:
    """`module` maps one tensor to a tuple of them. With `free_batch`, the example needs two rows or more.

    `free_length` frees its second axis, as far as the module's branches on the example allow.
    """
    _check_size(module)
    axes: dict[int, object] = {0: torch.export.Dim("batch")} if free_batch else {}
    axes |= {1: torch.export.Dim.DYNAMIC} if free_length else {}
    with _quiet_exporter():
        program: Any = torch.onnx.export(
            module,
            (example,),
            input_names=[name],
            output_names=list(outputs),
            dynamic_shapes=(axes,) if axes else None,
            opset_version=opset,
            verbose=False,
        )
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    return model


def _check_size(module: torch.nn.Module) -> None:
    if sum(tensor.nbytes for tensor in module.state_dict().values()) >= MAX_BYTES:
        raise InputError(
            "The model is over 2 GiB, the most that one ONNX file holds. Choose a smaller one, or no ONNX."
        )


def with_fp16_weights(model: Proto, keep: str) -> Proto:
    """A copy of half the size that still computes in fp32. Weights whose names hold `keep` are not rounded."""
    import onnx

    halved = copy_of(model)
    for weight in halved.graph.initializer:
        values = onnx.numpy_helper.to_array(weight)
        name = weight.name
        if values.dtype == np.float32 and values.size >= SMALLEST_HALVED and keep not in name:
            weight.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.fp16"))
            halved.graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    return halved


def open_onnx(path: Path, threads: int = 0, device: str = "auto", changed: Proto = None) -> Session:
    """A session of the model at `path`, or of a `changed` copy of it that is in memory."""
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads take cores from torch
    wanted = ("CPU",) if device == "cpu" else ("CUDA", "CPU")
    providers = [name for name in runtime.get_available_providers() if name.startswith(wanted)]
    try:
        return runtime.InferenceSession(
            str(path) if changed is None else changed.SerializeToString(), options, providers
        )
    except Exception as error:  # onnxruntime's kinds have no common base
        raise InputError(f"{path} is not a model that onnxruntime can run ({error}). Export it again.") from None


def save_checked_onnx(
    model: Proto, path: Path, example: torch.Tensor, expected: Mapping[str, torch.Tensor], tolerance: float
) -> None:
    """Write the file, and raise unless onnxruntime gives the `expected` outputs for `example`."""
    path.write_bytes(model.SerializeToString())
    session = open_onnx(path, torch.get_num_threads(), "cpu")  # a GPU would round to TF32
    found = session.run(list(expected), {session.get_inputs()[0].name: example.numpy()})
    for (name, wanted), values in zip(expected.items(), found, strict=True):
        check_agreement(path, name, values, wanted.numpy(), tolerance)


def check_agreement(path: Path, output: str, found: np.ndarray, wanted: np.ndarray, tolerance: float) -> None:
    difference = np.abs(found - wanted).max() if found.shape == wanted.shape else np.inf
    if not difference <= tolerance:
        raise GuardError(
            f"'{output}' of {path.name} differs from PyTorch's by {difference:.2g}, and {tolerance:.2g} is allowed, "
            "so the export was not put in place. Checkpoints are whole. Try --mode=export with other options."
        )


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own internals, and of torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
