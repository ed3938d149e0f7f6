"""Model folders, ONNX and TFLite files: reading other people's, and writing ours."""

from auricle.export.formats import find_converter, open_network, to_tflite
from auricle.export.network import Network
from auricle.export.onnx.conversion import open_onnx, require_onnx, save_checked_onnx, to_onnx, with_fp16_weights
from auricle.export.pretrained import fetch_model, load_model, quiet_transformers, read_model_file
from auricle.export.safetensors import load_export_weights, read_export_config, save_export
from auricle.export.sources import describe_source, using_source

__all__ = [
    "Network",
    "describe_source",
    "fetch_model",
    "find_converter",
    "load_export_weights",
    "load_model",
    "open_network",
    "open_onnx",
    "quiet_transformers",
    "read_export_config",
    "read_model_file",
    "require_onnx",
    "save_checked_onnx",
    "save_export",
    "to_onnx",
    "to_tflite",
    "using_source",
    "with_fp16_weights",
]
