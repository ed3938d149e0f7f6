"""The commands of `auricle` that belong to no recipe."""
