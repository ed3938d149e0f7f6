"""From a rehearsal to what the whole run will cost, and to warnings."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from auricle import devices
from auricle.data.cleaning.clean import NO_SPEECH, REPEAT
from auricle.data.loader import Dataset
from auricle.data.manifest_writing import Counts
from auricle.reporting.summaries import describe_size, describe_time
from auricle.run.preparation import read_summary
from auricle.training.dry_run import DryRun, dry_run
from auricle.training.evaluation import held_out_batches
from auricle.training.loop import TrainingLoop

_ASKED_FOR = (NO_SPEECH, REPEAT, "held out", "labelled")  # reasons to leave audio out
_REHEARSAL_SHARE = 0.05  # of the run
_SHORTEST_REHEARSAL, _LONGEST_REHEARSAL = 3.0, 8.0  # seconds
_FEWEST_UPDATES = 12
_MANY_EPOCHS = 1000  # wav2vec 2.0 Base made under 700 over LibriSpeech


@dataclass
class Forecast:
    """`check.json`."""

    examples: int
    hours_of_audio: float
    steps: int
    epochs: float
    micro_batch_seconds: float
    micro_batches_per_update: float
    ranks: int
    device: str
    peak_memory_bytes: int
    seconds_per_update: float
    starting_seconds: float  # scanning, building, and storing a frozen model's outputs
    evaluation_seconds: float
    disk_bytes: int
    seconds: float
    warnings: list[str] = field(default_factory=list)


class Besides(NamedTuple):
    """What a run costs besides its updates, its checkpoints and the scoring of clips."""

    seconds_before: float
    seconds_after: float
    disk_bytes: int


def forecast(
    loop: TrainingLoop, rehearsed: Mapping[str, Dataset], datasets: Mapping[str, Dataset], besides: Besides
) -> Forecast:
    """The loop runs on what is `rehearsed`: all of the `datasets`, or a sample."""
    folder = Path(loop.options.output_folder)
    workers = loop.brain.num_workers
    data = read_summary(folder / "manifests")
    assert data is not None
    share = len(rehearsed["train"].manifest) / len(datasets["train"].manifest)
    tried = dry_run(loop, rehearsed.get("valid") or rehearsed.get("test"), share)
    a_round = max(tried.computing, tried.loading / workers) if workers else tried.computing + tried.loading
    an_update = _timed_better(loop, tried.rounds * a_round + tried.unlabelled + tried.optimizing, tried)
    evaluation = _held_out_rounds(loop, datasets, tried.steps) * tried.evaluating + besides.seconds_after
    present = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    facts = Forecast(
        examples=data["kept"]["train"]["clips"],
        hours_of_audio=data["kept"]["train"]["seconds"] / 3600,
        steps=tried.steps,
        epochs=tried.epochs,
        micro_batch_seconds=loop.epochs.batching.micro_batch_seconds,
        micro_batches_per_update=tried.micro_batches,
        ranks=loop.ranks.count,
        device=loop.ranks.device.type,
        peak_memory_bytes=tried.peak_bytes,
        seconds_per_update=an_update,
        starting_seconds=besides.seconds_before,
        evaluation_seconds=evaluation,
        disk_bytes=present
        + besides.disk_bytes
        + _checkpoints(loop, tried.steps) * tried.checkpoint_bytes
        + tried.weight_bytes,
        seconds=besides.seconds_before + tried.steps * an_update + evaluation,
    )
    facts.warnings += [*_about_the_data(facts, data), *_about_the_machine(facts, tried, a_round, loop)]
    return facts


def describe(facts: Forecast) -> str:
    rows = {
        "training data": _amount_of_data(facts),
        "schedule": f"{facts.steps:,} updates of {facts.micro_batches_per_update:.1f} micro-batches",
        "epochs": f"{facts.epochs:,.1f}",
        "peak memory": f"{describe_size(facts.peak_memory_bytes)} per rank",
        "time": f"about {describe_time(facts.seconds)} on {facts.ranks} x {facts.device}: "
        f"{describe_time(facts.starting_seconds)} to start, "
        f"{describe_time(facts.seconds_per_update)} an update, {describe_time(facts.evaluation_seconds)} of evaluation",
        "disk": f"about {describe_size(facts.disk_bytes)}",
    }
    lines = ["What this run would take, from its start:", *(f"  {name:<16}{text}" for name, text in rows.items())]
    return "\n".join([*lines, "Not counted: communication, saving, samples and ODE solves."])


def _timed_better(loop: TrainingLoop, an_update: float, tried: DryRun) -> float:
    """A few micro-batches mostly meet new shapes and cold caches. Where updates are short, many real ones are timed."""
    seconds = min(_REHEARSAL_SHARE * tried.steps * an_update, _LONGEST_REHEARSAL)
    if not loop.ranks.on_main(lambda: seconds > max(_SHORTEST_REHEARSAL, _FEWEST_UPDATES * an_update)):
        return an_update
    in_first_epoch, later = loop.time_updates(seconds)
    return later + (in_first_epoch - later) / max(1.0, tried.epochs)


def _held_out_rounds(loop: TrainingLoop, datasets: Mapping[str, Dataset], steps: int) -> float:
    """The held-out micro-batches that one rank scores in the whole run."""
    every = loop.options.valid_every
    total = 0
    for split, passes in (("valid", 1 + ((steps - 1) // every if every else 0)), ("test", 1)):
        if split in datasets:
            batches = len(held_out_batches(loop.parts, datasets[split]))
            total += passes * min(batches, loop.options.max_eval_batches or batches)
    return total / loop.ranks.count


def _checkpoints(loop: TrainingLoop, steps: int) -> int:
    """The best one and the one being written come on top of the recent ones."""
    every = loop.options.milestone_every
    return loop.options.keep_checkpoints + 2 + (steps // every if every else 0)


def _about_the_data(facts: Forecast, data: Counts) -> Iterator[str]:
    if facts.epochs > _MANY_EPOCHS:
        yield (
            f"The schedule makes {facts.epochs:,.0f} passes over {_amount_of_data(facts)}: it may be meant for far "
            "more data. Lower max_steps, take a smaller YAML, or adapt a trained model with init_from."
        )
    if facts.epochs < 1:
        yield f"The run sees only {facts.epochs:.0%} of the training data. Raise max_steps to use it all."
    if not data["kept"]["valid"]["clips"]:
        yield "There is nothing to validate on, so overfitting will not show. Set valid_share, or give valid_csv."
    left_out = sum(amount["clips"] for reason, amount in data["rejected"].items() if reason not in _ASKED_FOR)
    if left_out > 0.1 * (left_out + sum(amount["clips"] for amount in data["kept"].values())):
        yield f"{left_out:,} inputs are left out, over a tenth. manifests/rejected.csv says why."


def _about_the_machine(facts: Forecast, tried: DryRun, a_round: float, loop: TrainingLoop) -> Iterator[str]:
    if not tried.is_finite:
        yield "The loss or its gradient was not finite. Look at the data, or try --precision=fp32."
    if facts.disk_bytes > (free := shutil.disk_usage(loop.options.output_folder).free):
        yield f"The disk has only {describe_size(free)} free. Lower keep_checkpoints, or choose another output_folder."
    if tried.peak_bytes > 0.9 * devices.memory_of(loop.ranks.device, loop.ranks.count_on_node):
        yield "Memory is over 90% full. Make micro-batches smaller, or set gradient_checkpointing."
    if a_round > 1.4 * tried.computing:
        yield f"{1 - tried.computing / a_round:.0%} of the time would go to waiting for examples. Raise num_workers."
    if facts.seconds > 30 * 86400:
        yield f"It would take {describe_time(facts.seconds)} here. Use GPUs or more ranks, or a smaller YAML."
    if tried.micro_batches < facts.ranks:
        yield "An update has fewer micro-batches than there are ranks, so some would idle. Make micro-batches smaller."


def _amount_of_data(facts: Forecast) -> str:
    hours = f"{facts.hours_of_audio:,.2f} hours of audio in " if facts.hours_of_audio else ""
    return f"{hours}{facts.examples:,} examples"
