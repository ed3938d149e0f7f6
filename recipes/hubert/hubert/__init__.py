"""The parts of the recipe. `train.py`, beside this package, puts them together."""
