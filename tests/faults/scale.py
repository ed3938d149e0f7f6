"""The drill's faults that come with size: saves in the background, a sharded model, and data in shards."""

import os
import shutil
import signal
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from faults.training import DoesNotApply, Drill, damage, expect, signal_group, status_of
from support.processes import Injection, Started, checkpoints, die_at_once

FSDP = "--parallel=fsdp"
_END_OF_A_SAVE = "auricle.training.checkpoint.checkpointer.write_checksums"
_AURICLE = Path(__file__).resolve().parents[2] / "common/auricle/__main__.py"


def _data_of(drill: Drill) -> Path:
    return Path([word for word in drill.command if word.startswith("--data_folder=")][-1].partition("=")[2])


@cache
def sharded(drill: Drill) -> Drill:
    """The same recipe with its data in tars, and its model on two ranks."""
    if FSDP in drill.command:
        return drill
    if Path(drill.command[0]).parent.name in ("classifier", "diffusion", "rewrite"):
        raise DoesNotApply("its model cannot be sharded")
    Started([_AURICLE, "pack", _data_of(drill), tars := drill.new_run(), "--shard_mb=0.05"]).finish()
    options = [FSDP, f"--data_folder={tars}", "--shards_at_once=2", "--optimizer=!name:torch.optim.AdamW", "--lr=5e-4"]
    return Drill([*drill.command, *options], drill.folder, drill.kills, ranks=2)


def _die_once_training_has_gone_on(staging: Path, *_: object) -> None:
    """The first save is that of step 3, and the next line of metrics that of step 4."""
    metrics, deadline = staging.parent.parent / "metrics.jsonl", time.monotonic() + 60
    while '"step": 4' not in metrics.read_text():
        if time.monotonic() > deadline:
            return
        time.sleep(0.01)
    die_at_once()


def kill_during_save(drill: Drill) -> str:
    drill.start(run := drill.new_run(), prepare=Injection(_END_OF_A_SAVE, [1], _die_once_training_has_gone_on)).killed()
    expect(not checkpoints(run), "half a checkpoint has a whole one's name")
    return f"training had gone on; no checkpoint, then {drill.carry_on(run)}"


def kill_while_writing_shards(drill: Drill) -> str:
    own = sharded(drill)
    fault = Injection("auricle.training.checkpoint.states.sha256", [2], die_at_once, rank=1)
    own.start(run := own.new_run(), prepare=fault).killed()
    expect(len(checkpoints(run)) == 1, "half a checkpoint has a whole one's name")
    return own.carry_on(run, "Resuming from step 3")


def _signal_and_dawdle(*_: object) -> None:
    signal_group(signal.SIGTERM)
    time.sleep(2)


def signal_during_save(drill: Drill) -> str:
    drill.start(run := drill.new_run(), prepare=Injection(_END_OF_A_SAVE, [1], _signal_and_dawdle)).finish(75)
    saved = [path.name for path in checkpoints(run)]
    expect("CKPT+00000003+00" in saved and status_of(run) == "interrupted", f"it left {saved}")
    return f"the save ended; exit 75, then {drill.carry_on(run, 'Resuming')}"


def damaged_shard(drill: Drill) -> str:
    own = sharded(drill)
    run = own.stopped_run()
    damage(checkpoints(run)[-1] / "shards", truncate=False)
    return f"set aside, then {own.carry_on(run, 'set aside')}"


def cut_off_tar(drill: Drill) -> str:
    own = sharded(drill)
    tars = shutil.copytree(_data_of(own), own.new_run() / "tars")
    moved, victim = f"--data_folder={tars}", tars / "train-000000.tar"
    run = own.stopped_run()
    os.truncate(victim, victim.stat().st_size * 2 // 3)
    own.start(run, moved, "--max_failed_share=0.5").finish(says="The plan stays as it was")
    own.start(fresh := own.new_run(), moved, "--mode=prepare").finish()
    expect('train-000000.tar,"cut off' in (fresh / "manifests/rejected.csv").read_text(), "it is not in rejected.csv")
    return "its lost clips are named, and the run finished; a new run lists it in rejected.csv"


AT_SCALE: dict[str, Callable[[Drill], str]] = {
    "kill -9 during a background save": kill_during_save,
    "SIGTERM during a background save": signal_during_save,
    "kill -9 of one rank while shards are written": kill_while_writing_shards,
    "a damaged shard of a checkpoint": damaged_shard,
    "a cut-off tar": cut_off_tar,
}
