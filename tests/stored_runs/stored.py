"""Runs that a release stopped half-way. At a new format version, add a set: python -m stored_runs.stored FOLDER

Each folder holds `run/` at step 3 of 6 with that step's export, and `expected/`, which the same release went on to.
With --sharded after the folder, it stores one run with a sharded checkpoint.
"""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.torch import save_file

from faults.training import UPDATE, signal_group
from support import MACHINE, NAMES, ROOT, SAMPLES
from support.processes import Injection, Started, last_weights, read_metrics
from support.small_runs import small_options

_SPEECH = "--hidden_size=32 --feed_forward_size=32 --num_layers=1 --position_kernel=8"
_SMALLER = {
    "wav2vec": f"{_SPEECH} --target_size=16",
    "ctc": _SPEECH,
    "bestrq": "--hidden_size=32 --feed_forward_size=32 --num_layers=1",
    "hubert": "--hidden_size=32 --num_layers=1",
    "audio_llm": "--num_layers=1 --mel_bands=16",
    "classifier": "--sample_rate=8000 --frame_samples=64 --hop_samples=160 --mel_bands=8",
}
_SCHEDULE = ["--max_steps=6", "--log_every=2", "--output_folder=run"]


def work_in(folder):
    """Every path in a stored run is relative, so that it works in any folder."""
    os.chdir(folder)
    Path("speech").symlink_to(SAMPLES / "valid")


def use_export(recipes, recipe):
    """What a recipe's own command makes of run/export, as a list of numbers or as text."""
    clip = min(Path("speech").glob("*.opus"))

    recipe = "wav2vec" if recipe in ("bestrq", "hubert") else recipe  # whose command takes any encoder

    def run(script, *arguments):
        return Started([recipes / recipe / script, "run/export", *arguments]).finish().output

    if recipe == "wav2vec":
        run("extract_features.py", clip, "--mean")
        return np.load(f"features/{clip.name}.npy").tolist()
    if recipe == "ctc":
        return re.search(rf"{clip.name}\t(.*)", run("transcribe.py", clip))[1]
    if recipe == "classifier":
        run("predict.py", clip, "--format=embeddings")
        return np.load(f"detections/{clip.name}.npy")[0].tolist()
    if recipe == "audio_llm":
        return re.search(rf"{clip.name}\t(.*)", run("ask.py", clip))[1]
    if recipe == "diffusion":
        run("score.py", clip, "--draws=1")
        return [float(Path("scores.csv").read_text().splitlines()[1].split(",")[1])]
    return run("blocks.py")


def store(recipe, target, *more, ranks=1):
    options = [*small_options(recipe, Path()), *_SMALLER.get(recipe, "").split(), *_SCHEDULE, *MACHINE, *more]
    options = [option.replace(str(SAMPLES / "valid"), "speech") for option in options]
    command = [ROOT / "recipes" / recipe / "train.py", "hparams/tiny.yaml", *options]
    Started(command, prepare=Injection(UPDATE, [3], partial(signal_group, signal.SIGTERM)), ranks=ranks).finish(75)
    Started([*command, "--mode=export"]).finish()
    # The first three name this machine. The source is in git's history, and the next two are caches.
    names = "status.json train_log.txt report.html recipe recorded .scan-cache speech".split()
    left_out = shutil.ignore_patterns(*names)
    shutil.copytree(".", target, ignore=left_out)

    output = use_export(ROOT / "recipes", recipe)
    Started(command, ranks=ranks).finish()
    losses = [line["loss"] for line in read_metrics(Path("run"))]
    (target / "expected").mkdir()
    (target / "expected/facts.json").write_text(json.dumps({"options": options, "losses": losses, "output": output}))
    weights = {name: tensor.contiguous() for name, tensor in last_weights(Path("run")).items()}
    save_file(weights, target / "expected/weights.safetensors")


if __name__ == "__main__":
    stored = Path(sys.argv[1]).resolve()
    for name in ["wav2vec"] if "--sharded" in sys.argv else NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            work_in(scratch)
            if "--sharded" in sys.argv:
                store(name, stored / name, "--parallel=fsdp", "--optimizer=!name:torch.optim.AdamW", ranks=2)
            else:
                store(name, stored / name)
