"""`auricle sweep`: a grid of runs, and one table of their results."""
