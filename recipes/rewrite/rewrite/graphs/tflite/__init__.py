"""TFLite models as graphs."""
