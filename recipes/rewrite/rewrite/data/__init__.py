"""The model's inputs, and any labels for the report."""
