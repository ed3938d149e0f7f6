"""TFLite files: running and editing them."""
