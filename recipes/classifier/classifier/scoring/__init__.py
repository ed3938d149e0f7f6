"""Metrics, thresholds and what the report shows."""
