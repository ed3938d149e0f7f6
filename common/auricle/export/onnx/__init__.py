"""ONNX files: writing, running and editing them."""
