"""Finding the blocks that can be replaced, and how far."""
