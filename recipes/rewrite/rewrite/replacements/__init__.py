"""The kinds of replacement, and how each starts from its block."""
