"""A frozen model, and its stored embeddings."""
