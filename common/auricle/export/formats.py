"""Opening a network in either format, and converting one from ONNX to TFLite."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from auricle.errors import GuardError, InputError, import_extra
from auricle.export.network import Network
from auricle.export.onnx.conversion import Proto
from auricle.export.onnx.editor import set_input_size
from auricle.export.onnx.network import OnnxNetwork

_INSTALL = "python3.12 -m venv ~/onnx2tf && ~/onnx2tf/bin/pip install 'onnx2tf>=2.6'"


def open_network(path: Path, threads: int = 0, device: str = "auto", proto: Proto = None) -> Network:
    """A .tflite or ONNX file that takes waveforms, or an ONNX `proto` that is not written to `path` yet."""
    if path.suffix.lower() == ".tflite":
        return _open_tflite(path, threads)
    return OnnxNetwork(path, threads, device, proto)


def find_converter(given: str | None) -> str:
    """onnx2tf pins old versions of onnx and NumPy, so it is run as a command, from an environment of its own."""
    if (command := shutil.which(os.path.expanduser(given or "onnx2tf"))) is None:
        raise InputError(
            f"The TFLite converter, {given or 'onnx2tf'}, was not found. Install it with `{_INSTALL}`, "
            "and add --tflite_converter=~/onnx2tf/bin/onnx2tf."
        )
    import_extra("ai_edge_litert", "tflite")
    return os.path.abspath(command)


def to_tflite(network: Network, converter: str | None = None) -> Network:
    """For a fixed number of windows: the network's own, or else one. It has only built-in operators."""
    if not isinstance(network, OnnxNetwork):
        return network
    with tempfile.TemporaryDirectory() as scratch:
        _write_with_fixed_shapes(network, Path(scratch, "model.onnx"))
        options = ["--not_use_onnxsim", "--copy_onnx_input_output_names_to_tflite", "--non_verbose"]
        options += ["--tflite_backend", "flatbuffer_direct", "--keep_shape_absolutely_input_names", network.input_name]
        done = subprocess.run(
            [find_converter(converter), "-i", "model.onnx", "-o", ".", *options],
            cwd=scratch,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        written = Path(scratch, "model_float32.tflite")  # its float16 file takes fp16 audio, which CPUs do not run
        if done.returncode or not written.is_file():
            raise GuardError(
                f"onnx2tf could not convert the model:\n{done.stdout.strip()[-600:]}\nCheckpoints are whole. It must "
                "be version 2.6 or later. To go without TFLite, use --mode=export --export_tflite=False."
            )
        return _open_tflite(network.path.with_suffix(".tflite"), network.threads, written.read_bytes())


def _open_tflite(path: Path, threads: int, content: bytes | None = None) -> Network:
    from auricle.export.tflite.network import TfliteNetwork  # it needs an extra

    return TfliteNetwork(path, threads, content)


def _write_with_fixed_shapes(network: OnnxNetwork, path: Path) -> None:
    """onnxruntime works out every shape, so that the file needs no operators that compute them on the device."""
    import onnxruntime

    model = network.proto()
    if network.fixed_batch_size is None:
        set_input_size(model, network.input_name, 0, 1)
        del model.graph.value_info[:]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
