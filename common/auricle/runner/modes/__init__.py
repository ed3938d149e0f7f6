"""A module for each value of `mode`, with a function `run(job)`. `defaults.yaml` lists their names."""
