"""From a run's checkpoint to its scores and its export."""

import logging
from collections.abc import Mapping
from pathlib import Path

import torch
from speechbrain import Stage
from speechbrain.utils.checkpoints import Checkpoint

from auricle.data.clip import TRAINED_ON
from auricle.data.loader import Dataset
from auricle.files.atomic import read_json
from auricle.files.privacy import last_names
from auricle.reporting.loggers.base import Logger, finite_or_null
from auricle.run.card import complete_card
from auricle.run.folder import RunFolder
from auricle.training.brain import StepBrain
from auricle.training.checkpoint.checkpointer import MissingCheckpoint
from auricle.training.method import Metrics, Phase

log = logging.getLogger(__name__)

STAGES = {"valid": Stage.VALID, "test": Stage.TEST, TRAINED_ON: Stage.TEST}


def load_checkpoint(brain: StepBrain, which: str | int) -> Checkpoint:
    """Load the weights that `last`, `best` or a step means. A training job may prune them while they are read."""
    for _ in range(5):
        checkpoint = brain.ranks.on_main(lambda: brain.checkpointer.choose(which))
        pruned = False
        try:
            brain.load_weights(checkpoint)
        except FileNotFoundError:
            pruned = True
        if not brain.ranks.any(pruned)[0]:
            return checkpoint
    raise MissingCheckpoint("Checkpoints are pruned faster than they can be read. Raise keep_checkpoints.")


def load_chosen_checkpoint(brain: StepBrain) -> Metrics | None:
    """The one that the `checkpoint` key means. Returns its validation metrics, if it has any."""
    reached = brain.step
    chosen = brain.harness.options.checkpoint
    checkpoint = load_checkpoint(brain, chosen)
    if brain.step < reached and chosen == "last":
        log.warning("The model collapsed after step %d, so that checkpoint is used.", brain.step)
    log.info("Using the checkpoint of step %d.", brain.step)
    return checkpoint.meta["valid"]


def get_ready_to_score(brain: StepBrain, datasets: dict[str, Dataset]) -> bool:
    """Returns whether that outdated the checkpoint's own validation."""
    brain.harness.phase = Phase.SCORE
    return brain.before_scoring(datasets)


def score(brain: StepBrain, datasets: dict[str, Dataset], split: str, logger: Logger) -> Metrics:
    """Nothing, for a split that the data lacks."""
    brain.harness.phase = Phase.SCORE
    brain.harness.scored_split = split
    metrics = brain.evaluate(datasets[split], STAGES[split]) if split in datasets else {}
    brain.harness.scored_split = None
    if metrics and split != TRAINED_ON:
        logger.log(brain.step, split, metrics)
    return metrics


def write_results(brain: StepBrain, folder: RunFolder, scores: Mapping[str, Metrics]) -> None:
    """With whose voices were scored, and with what the scan left out, as a score means little without those."""
    summary = read_json(Path(brain.harness.options.manifest_folder, "summary.json"))
    left_out = {
        reason: {"clips": amount["clips"], "seconds": round(amount["seconds"], 3)}
        for reason, amount in summary.get("rejected", {}).items()
    }
    results = {"step": brain.step} | {split: finite_or_null(metrics) for split, metrics in scores.items()}
    results |= {"speakers": {split: brain.speakers_of(split) for split in ("valid", "test") if scores[split]}}
    results |= {"left_out": left_out}
    brain.ranks.on_main(lambda: folder.outputs.write_json(folder.results.name, results))


def protect_export(run: RunFolder) -> None:
    """Refuse at the start what would otherwise show only when the export is written."""
    run.outputs.check(run.outputs.edited(run.export.name))


def write_export(brain: StepBrain, folder: RunFolder, name: str = "export") -> None:
    def write() -> None:
        with folder.outputs.subfolder(name) as staging:
            brain.export(staging)
            if (entries := brain.card_entries()) is not None:
                complete_card(
                    staging / "README.md", RunFolder(brain.harness.options.output_folder), brain.step, entries
                )
            if (card := staging / "README.md").is_file():
                card.write_text(last_names(card.read_text("utf-8")), "utf-8")

    brain.modules.eval()
    with brain.averaged(), brain.harness.parallel.whole_on_main(torch.device("cpu")):
        brain.ranks.on_main(write)
