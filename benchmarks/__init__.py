"""Speed and memory, beside the peers. Run one from the repository's root: python -m benchmarks.NAME --help"""
