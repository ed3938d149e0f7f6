"""A model of either format as a graph of named tensors."""
