"""Metrics, baselines and what the report shows."""
