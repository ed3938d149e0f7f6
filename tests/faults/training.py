"""The faults of `fault_drill.py`. Each takes a `Drill`, raises if the run does not survive, and says what it saw."""

import json
import os
import random
import re
import resource
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from support.processes import Injection, Started, checkpoints, die, free_port, largest_difference, read_metrics

STEPS = 12
SCHEDULE = [f"--max_steps={STEPS}", "--log_every=2", "--valid_every=4", "--checkpoint_every=3", "--max_eval_batches=3"]
MACHINE = ["--device=cpu", "--precision=fp32", "--num_threads=1", "--num_workers=2"]
MICRO_BATCH = "auricle.training.parallel.gradients.Gradients.accumulate"
UPDATE = "auricle.training.parallel.gradients.Gradients.apply"


class DoesNotApply(Exception):
    """This recipe or its data cannot have that fault."""


class Drill:
    """One recipe's command, and the unbroken run that the broken ones must equal."""

    def __init__(self, command: list[str], folder: Path, kills: int, ranks: int = 1) -> None:
        self.command, self.folder, self.kills, self.ranks = command, folder, kills, ranks
        self.began_unbroken = True
        self._stopped: dict[int, Path] = {}

    def with_command(self, command: list[str]) -> "Drill":
        """For another command that must give the same run."""
        other = Drill(command, self.folder, self.kills, self.ranks)
        other.unbroken, other.began_unbroken = self.unbroken, False
        return other

    def new_run(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(self, run: Path, *options: str, **how: Any) -> Started:
        how.setdefault("ranks", self.ranks)
        return Started([*self.command, *SCHEDULE, *MACHINE, f"--output_folder={run}", *options], **how)

    @cached_property
    def unbroken(self) -> Path:
        run = self.new_run()
        self.start(run).finish()
        return run

    def stopped_run(self, step: int = 8) -> Path:
        """A run that was killed in that update. Each caller gets a copy of its own."""
        if step not in self._stopped:
            self._stopped[step] = self.new_run()
            self.start(self._stopped[step], prepare=Injection(UPDATE, [step], die)).killed()
        return shutil.copytree(self._stopped[step], self.new_run(), dirs_exist_ok=True)

    def carry_on(self, run: Path, says: str = "") -> str:
        """The same command must finish, with the unbroken run's weights, losses, results and export."""
        self.start(run).finish(says=says)
        difference = largest_difference(run, self.unbroken)
        expect(difference == 0, f"the weights differ by {difference}")
        ours, theirs = (
            [(m["stage"], m["step"], m["loss"]) for m in read_metrics(each)] for each in (run, self.unbroken)
        )
        expect([line[:2] for line in ours] == [line[:2] for line in theirs], f"metrics.jsonl has {ours}")
        expect(
            all(abs(a[2] - b[2]) <= 1e-9 * abs(b[2]) for a, b in zip(ours, theirs, strict=True)), "the losses differ"
        )
        for path in [self.unbroken / "results.json", *(self.unbroken / "export").iterdir()]:
            expect(self._content(path) == self._content(run / path.relative_to(self.unbroken)), f"{path.name} differs")
        expect(status_of(run) == "finished", "status.json does not say finished")
        return "bit-identical"

    def _content(self, path: Path) -> bytes:
        """The model card names the run's command, which rightly differs if another began the unbroken run."""
        names_other_command = path.name == "README.md" and not self.began_unbroken
        return re.sub(rb"(?m)^    python .*$", b"", path.read_bytes()) if names_other_command else path.read_bytes()


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


def status_of(run: Path) -> str:
    return json.loads((run / "status.json").read_text())["status"]


def random_kills(drill: Drill) -> str:
    drill.unbroken  # noqa: B018 (the first start also pays for the imports)
    started = time.monotonic()
    drill.start(drill.new_run()).finish()
    seconds, rng, moments = time.monotonic() - started, random.Random(0), Counter[str]()
    while moments.total() < drill.kills:
        process = drill.start(run := drill.new_run())
        time.sleep(rng.uniform(0, seconds))
        process.send(signal.SIGKILL, whole_group=False)
        if process.finish(None).statuses[0] != -signal.SIGKILL:
            continue  # it had finished, so this was no test
        writing, begun = any(run.glob("**/.*.partial")), bool(checkpoints(run))
        moments["while writing" if writing else "later" if begun else "before the first checkpoint"] += 1
        drill.carry_on(run)
    listed = ", ".join(f"{count} {when}" for when, count in sorted(moments.items()))
    return f"{moments.total()} of {drill.kills} bit-identical ({listed})"


def kill_at(target: str, call: int, drill: Drill) -> str:
    drill.start(run := drill.new_run(), prepare=Injection(target, [call], die)).killed()
    return drill.carry_on(run)


def _die_in_export(path: Path) -> None:
    if path.parent.name == ".export.partial":
        die()


def kill_in_export(drill: Drill) -> str:
    run = drill.new_run()
    drill.start(run, prepare=Injection("auricle.files.atomic.sync", range(10**6), _die_in_export)).killed()
    return drill.carry_on(run)


def kill_at_epoch_end(drill: Drill) -> str:
    # The planner runs ahead of the loop, so the moment is found in the metrics of a run that logs each step.
    drill.start(logged := drill.new_run(), "--log_every=1").finish()
    step = next((line["step"] for line in read_metrics(logged, "train") if line["epoch"] >= 1), None)
    expect(step is not None and step < STEPS, f"no epoch ends within {STEPS} steps: give the drill less data")
    return drill.carry_on(drill.stopped_run(int(step or 0) + 1))


def signal_group(number: int, *_: object) -> None:
    os.killpg(0, number)


def stop_by_signal(number: int, target: str, call: int, drill: Drill) -> str:
    run = drill.new_run()
    drill.start(run, prepare=Injection(target, [call], partial(signal_group, number))).finish(75, "same command")
    expect(status_of(run) == "interrupted" and checkpoints(run), "it did not save and say so")
    return f"exit 75, then {drill.carry_on(run, 'Resuming')}"


def stop_in_long_update(drill: Drill) -> str:
    process = drill.start(drill.new_run(), "--fixed_accumulation=100000", ranks=2).wait_for("Trying the largest")
    time.sleep(2)
    os.kill(process.processes[1].pid, signal.SIGTERM)
    sent = time.monotonic()
    process.finish(75, "SIGTERM", seconds=30)
    return f"both saved and left in {time.monotonic() - sent:.1f} s"


def _pause(*_: object) -> None:
    time.sleep(6)


def time_limit(drill: Drill) -> str:
    run = drill.new_run()
    drill.start(run, "--max_minutes=0.1", prepare=Injection(UPDATE, [5], _pause)).finish(75, "max_minutes")
    return f"exit 75, then {drill.carry_on(run, 'Resuming')}"


def damage(checkpoint: Path, truncate: bool) -> None:
    file = max(checkpoint.rglob("*.*"), key=lambda path: path.stat().st_size)
    content = file.read_bytes()
    half = len(content) // 2
    file.write_bytes(content[:half] + (b"" if truncate else bytes([content[half] ^ 1]) + content[half + 1 :]))


def damaged_checkpoint(truncate: bool, drill: Drill) -> str:
    damage(checkpoints(run := drill.stopped_run())[-1], truncate)
    return f"set aside, then {drill.carry_on(run, 'set aside')}"


def all_checkpoints_damaged(drill: Drill) -> str:
    for checkpoint in checkpoints(run := drill.stopped_run()):
        damage(checkpoint, truncate=True)
    for _ in range(2):
        drill.start(run).finish(2, "Every checkpoint")
    return "exit 2, on each try"


def _limit_file_size(limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))


def full_disk(drill: Drill) -> str:
    run = drill.stopped_run()
    largest = max(path.stat().st_size for path in checkpoints(run)[-1].rglob("*.*"))
    drill.start(run, "--num_workers=0", prepare=partial(_limit_file_size, largest // 2)).finish(3, "disk")
    return f"exit 3, then {drill.carry_on(run, 'Resuming')}"


def second_job(drill: Drill) -> str:
    first = drill.start(run := drill.new_run()).wait_for("step 8 train")
    first.send(signal.SIGSTOP)
    try:
        drill.start(run).finish(2, "Another job")
        expect(status_of(run) == "running", "the second job wrote status.json")
        drill.start(run, "--mode=evaluate").finish()
    finally:
        first.send(signal.SIGCONT)
    first.finish()
    return f"refused; evaluation ran beside it; {drill.carry_on(run)}"


def changed_settings(drill: Drill) -> str:
    run = drill.stopped_run()
    drill.start(run, "--seed=12345").finish(2, "-> 12345")
    return f"refused, then {drill.carry_on(run)}"


def finished_run(drill: Drill) -> str:
    def snapshot() -> dict[Path, int]:
        return {
            path: path.stat().st_mtime_ns
            for path in drill.unbroken.rglob("*")
            if path.is_file() and path.name != "status.json"
        }

    before = snapshot()
    drill.start(drill.unbroken).finish(says="already finished")
    expect(snapshot() == before, "files were written")
    return "nothing trained or rewritten"


def _poison(gradients: Any, *_: object) -> None:
    """Make the next backward pass give NaN gradients, from a finite loss."""

    def once(total: Any) -> Any:
        del gradients.scaler.scale
        return total * float("nan")

    gradients.scaler.scale = once


def nonfinite_update(drill: Drill) -> str:
    poison = Injection("auricle.training.parallel.gradients.Gradients.start", [6], _poison, rank=0)
    drill.start(run := drill.new_run(), prepare=poison, ranks=2).finish(says="not finite. Clips: ")
    expect(
        sum(line["skipped_share"] for line in read_metrics(run, "train")) == 0.5, "not exactly one update was skipped"
    )
    expect(0 < largest_difference(run, drill.unbroken) < float("inf"), "the weights are not finite")
    return "skipped on both ranks, clips named"


def nonfinite_streak(drill: Drill) -> str:
    poison = Injection("auricle.training.parallel.gradients.Gradients.start", range(8, 99), _poison)
    drill.start(run := drill.new_run(), "--max_nonfinite_updates=2", prepare=poison).finish(3, "in a row")
    return f"exit 3, then {drill.carry_on(run)}"


def _fail(kind: str, *_: object) -> None:
    import torch

    import auricle

    raise {"read": auricle.AudioError("missing", "drill"), "memory": torch.OutOfMemoryError("drill")}.get(
        kind, RuntimeError(kind)
    )


def bad_file(drill: Drill) -> str:
    # Twice, as the first may fall in the trial of the largest micro-batch.
    fault = Injection("auricle.data.loader.Dataset._example", [20, 50], partial(_fail, "read"), rank=1)
    drill.start(run := drill.new_run(), "--num_workers=0", prepare=fault, ranks=2).finish(says="cannot be read")
    expect("missing: drill" in (run / "manifests/rejected.csv").read_text(), "it is not in rejected.csv")
    return "logged, and the run finished"


def lost_mount(drill: Drill) -> str:
    fault = Injection("auricle.data.loader.Dataset._example", range(20, 10**6), partial(_fail, "read"))
    drill.start(run := drill.new_run(), "--num_workers=0", prepare=fault).finish(3, "max_failed_share")
    drill.start(run).finish(says="Resuming")
    return "saved, exit 3, and carried on"


def out_of_memory(drill: Drill) -> str:
    fault = Injection("auricle.training.brain.StepBrain.compute_loss", [1], partial(_fail, "memory"))
    drill.start(drill.new_run(), prepare=fault).finish(2, "Lower micro_batch_")
    return "exit 2 before step 1, naming the key"


def error_on_one_rank(drill: Drill) -> str:
    fault = Injection(MICRO_BATCH, [7], partial(_fail, "a bug on rank one"), rank=1)
    drill.start(run := drill.new_run(), prepare=fault, ranks=2).finish(1, seconds=60)
    expect("a bug on rank one" in (run / "status.json").read_text(), "status.json does not give the cause")
    return "no hang; status.json has the cause"


def _hang(*_: object) -> None:
    time.sleep(600)


def hung_rank(drill: Drill) -> str:
    hang = Injection("auricle.training.brain.StepBrain.learning_rate_at", [5], _hang, rank=1)
    process = drill.start(run := drill.new_run(), "--hang_minutes=0.1", prepare=hang, ranks=2)
    try:
        process.wait_for("did not answer within hang_minutes", seconds=120)
    finally:
        process.send(signal.SIGKILL)
    expect(status_of(run) == "failed" and checkpoints(run), "status.json does not say so")
    return "the other gave up after hang_minutes, and said why"


def rank_counts(drill: Drill) -> str:
    options = ("--max_steps=30", "--valid_every=15", "--checkpoint_every=15", "--num_workers=0")
    runs = [drill.new_run() for _ in range(3)]
    for ranks, run in enumerate(runs, 1):
        drill.start(run, *options, ranks=ranks).finish()
    seen = [[(line["epoch"], line["accumulation"]) for line in read_metrics(run, "train")] for run in runs]
    expect(seen[0] == seen[1] == seen[2], "they saw different audio")
    difference = max(largest_difference(runs[0], run, batch_norm_statistics=False) for run in runs[1:])
    expect(difference <= 1e-5, f"the weights differ by {difference:.1e}")
    return f"weights within {difference:.1e} after 30 updates"


def other_rank_count(drill: Drill) -> str:
    drill.start(run := drill.stopped_run(), ranks=3).finish(says=f"ranks: {drill.ranks} -> 3")
    return _close_to_unbroken(drill, run)


def _close_to_unbroken(drill: Drill, run: Path) -> str:
    ours, theirs = (
        [(m["stage"], m["step"], m.get("epoch")) for m in read_metrics(each)] for each in (run, drill.unbroken)
    )
    difference = largest_difference(run, drill.unbroken, batch_norm_statistics=False)
    expect(ours == theirs and difference <= 1e-5, f"the data differs, or the weights by {difference:.1e}")
    return f"same data, weights within {difference:.1e} of the unbroken run"


def two_nodes(drill: Drill) -> str:
    flags = ["--nnodes=2", "--nproc_per_node=1", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    run = drill.new_run()
    for node in [drill.start(run, torchrun=[*flags, f"--node_rank={rank}"]) for rank in range(2)]:
        node.finish()
    return _close_to_unbroken(drill, run)


def torchrun_faults(drill: Drill) -> str:
    """A worker is killed and torchrun restarts it. Then torchrun itself is told to stop."""
    run = drill.new_run()
    flags = ["--standalone", "--local_addr=127.0.0.1", "--nproc_per_node=2", "--max-restarts=2"]
    endless = ("--max_steps=100000", f"--schedule_steps={STEPS}")
    process = drill.start(run, *endless, torchrun=flags).wait_for("step 8 train")  # by then, step 3's save has ended
    os.kill(json.loads((run / "status.json").read_text())["pid"], signal.SIGKILL)
    process.wait_for("Resuming from step")
    step = int(process.output.split("Resuming from step ")[1].split()[0]) // 2 * 2 + 6
    process.wait_for(f"step {step} train").send(signal.SIGTERM, whole_group=False)
    process.finish(None, "Stopped early by SIGTERM", seconds=30)
    steps = [line["step"] for line in read_metrics(run, "train")]
    expect(steps == list(range(2, steps[-1] + 1, 2)) and status_of(run) == "interrupted", f"it logged {steps}")
    return "restarted with each step once; saved on SIGTERM"


_VALIDATION = "auricle.training.brain.StepBrain.evaluate"
FAULTS: dict[str, Callable[[Drill], str]] = {
    "kill -9 at random moments": random_kills,
    "kill -9 while writing manifests": partial(kill_at, "auricle.run.preparation.write_json", 1),
    "kill -9 mid-accumulation": partial(kill_at, MICRO_BATCH, 11),
    "kill -9 mid-save": partial(kill_at, "auricle.training.checkpoint.checkpointer.write_checksums", 2),
    "kill -9 before pruning": partial(kill_at, "auricle.training.checkpoint.checkpointer.Checkpointer._prune", 4),
    "kill -9 mid-validation": partial(kill_at, "speechbrain.core.Brain.on_stage_end", 2),
    "kill -9 at an epoch's end": kill_at_epoch_end,
    "kill -9 while writing the export": kill_in_export,
    "kill -9 before results.json": partial(kill_at, "auricle.runner.modes.steps.results.finite_or_null", 1),
    "SIGTERM mid-accumulation": partial(stop_by_signal, signal.SIGTERM, MICRO_BATCH, 11),
    "SIGUSR1 mid-validation": partial(stop_by_signal, signal.SIGUSR1, _VALIDATION, 2),
    "Ctrl-C": partial(stop_by_signal, signal.SIGINT, UPDATE, 5),
    "SIGTERM to one of two ranks, in an endless update": stop_in_long_update,
    "max_minutes": time_limit,
    "truncated checkpoint": partial(damaged_checkpoint, True),
    "one bit flipped in a checkpoint": partial(damaged_checkpoint, False),
    "every checkpoint damaged": all_checkpoints_damaged,
    "full disk (a file size limit)": full_disk,
    "second job in the run folder": second_job,
    "changed seed": changed_settings,
    "rerun of a finished run": finished_run,
    "NaN gradient on one rank": nonfinite_update,
    "NaN gradients in a row": nonfinite_streak,
    "unreadable file on one rank": bad_file,
    "lost mount": lost_mount,
    "out of memory (injected)": out_of_memory,
    "error on one rank": error_on_one_rank,
    "a rank hangs": hung_rank,
    "1, 2 and 3 ranks": rank_counts,
    "resume on 3 ranks": other_rank_count,
    "two torchrun nodes on loopback": two_nodes,
    "worker killed under --max-restarts, then SIGTERM": torchrun_faults,
}
