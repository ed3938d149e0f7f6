"""The parts of the generated reference."""
