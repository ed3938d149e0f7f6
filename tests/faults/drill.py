#!/usr/bin/env python3
"""Break a recipe's run in every way we know, as real processes, and print what survived.

  PYTHONPATH=tests python -m faults.drill
  PYTHONPATH=tests python -m faults.drill -- recipes/ctc/train.py hparams/tiny.yaml --data_folder=DATA ...

Give another recipe settings that take about a second for 12 updates, with two or more micro-batches in
each, and so little data that an epoch ends within them. The drill sets steps, intervals and hardware.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from faults.scale import AT_SCALE, sharded
from faults.slow_save import slow_save
from faults.training import FAULTS as MACHINE_FAULTS
from faults.training import DoesNotApply, Drill
from faults.user_work import USER_WORK

SLOW_SAVE = "a save of 60 s, under the SLURM template"
FAULTS = MACHINE_FAULTS | AT_SCALE | USER_WORK | {SLOW_SAVE: slow_save}
ROOT = Path(__file__).resolve().parents[2]
WAV2VEC = [
    *(str(ROOT / "recipes/wav2vec/train.py"), "hparams/tiny.yaml", f"--data_folder={ROOT / 'sample_corpus/valid'}"),
    *("--update_seconds=5", "--micro_batch_seconds=2.5", "--conv_channels=16", "--dropout=0.1", "--layer_drop=0.3"),
    "--probe_folder=null",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50, help="random kills (default: 50)")
    parser.add_argument("--ranks", type=int, choices=[1, 2], default=1, help="of the runs that are broken (default: 1)")
    parser.add_argument(
        "--sharded", action="store_true", help="with the data in tars, and --parallel=fsdp on two ranks"
    )
    parser.add_argument("--only", default="", help="run the faults whose name holds this text")
    parser.add_argument("command", nargs="*", default=WAV2VEC, help="a train.py, its YAML and its options")
    options = parser.parse_args()
    faults = {name: fault for name, fault in FAULTS.items() if options.only in name}
    if not faults:
        parser.error(f"no fault's name holds '{options.only}'. They are: {'; '.join(FAULTS)}")
    failed = 0
    print("| fault | survived | what happened |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        drill = Drill(options.command, Path(folder), options.kills, options.ranks)
        drill = sharded(drill) if options.sharded else drill
        for name, fault in faults.items():
            try:
                print(f"| {name} | yes | {fault(drill)} |", flush=True)
            except DoesNotApply as why:
                print(f"| {name} | does not apply | {why} |", flush=True)
            except AssertionError as error:
                failed += 1
                print(f"| {name} | NO | {str(error).splitlines()[0]} |", flush=True)
                print(error, file=sys.stderr)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
