"""Time the commands that should answer at once."""

import subprocess
import sys
from functools import partial

import torch

from benchmarks.turns import take_turns

COMMANDS = ("--help", "ctc --help", "ctc hparams/best.yaml --learning_rate=1")


def main() -> None:
    run = partial(subprocess.run, capture_output=True, check=False)
    works = {each: partial(run, [sys.executable, "-m", "auricle", *each.split()]) for each in COMMANDS}
    print("| command | seconds |\n|---|---|")
    for command, seconds in take_turns(works, 5, torch.device("cpu")).items():
        print(f"| `auricle {command}` | {seconds:.2f} |")


if __name__ == "__main__":
    main()
