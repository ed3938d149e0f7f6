"""From a split's transcripts to its metrics, and to the files and tables that show its errors."""

from collections.abc import Sequence
from typing import NamedTuple

import auricle
from auricle.text import ClipScores, error_rates, worst_first

_ROWS_SHOWN = 20


class Hypothesis(NamedTuple):
    clip: str
    speaker: str
    reference: str
    greedy: str
    with_model: str | None  # the language model's turn comes only when results are taken


def score_split(brain: auricle.StepBrain, split: str, clips: Sequence[Hypothesis]) -> dict[str, float]:
    """The rates without a suffix are greedy. Results also get their intervals, and the files that a paper needs."""
    names, speakers, references, greedy, with_model = zip(*clips, strict=True)
    word_spaces = brain.hparams.word_spaces
    is_result = brain.phase is auricle.Phase.SCORE
    systems = {"": ClipScores(references, greedy, word_spaces)}
    if with_model[0] is not None:
        systems["_lm"] = ClipScores(references, with_model, word_spaces)

    worst = worst_first(names, references, greedy, by_words=word_spaces)
    alignments = [f"{row['clip']}: {row['errors']} errors\n{row.pop('alignment')}\n" for row in worst]
    brain.outputs.write_text(f"alignment_{split}.txt", "\n".join(alignments))
    brain.log_table(f"Worst transcripts ({split})", worst[:_ROWS_SHOWN])
    if is_result:
        _write_details(brain, split, names, speakers, systems)

    in_words = (texts if word_spaces else [" ".join(text) for text in texts] for texts in (references, greedy))
    metrics = error_rates(*in_words)
    for suffix, scores in systems.items():
        metrics |= scores.rates(suffix, intervals=is_result)
    return metrics


def _write_details(
    brain: auricle.StepBrain, split: str, names: Sequence[str], speakers: Sequence[str], systems: dict[str, ClipScores]
) -> None:
    columns: dict[str, Sequence[object]] = {"clip": names, "speaker": speakers}
    for suffix, scores in systems.items():
        columns |= scores.columns(suffix)
    brain.outputs.write_csv(f"errors_{split}.csv", columns, zip(*columns.values(), strict=True))

    *_, best = systems.values()
    brain.log_table(f"Commonest character errors ({split})", best.confusions(_ROWS_SHOWN))
    if any(speakers):
        rows = _by_speaker(speakers, systems)
        brain.outputs.write_csv(f"speakers_{split}.csv", rows[0], (row.values() for row in rows))
        brain.log_table(f"Scores by speaker ({split})", rows)


def _by_speaker(speakers: Sequence[str], systems: dict[str, ClipScores]) -> list[dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for suffix, scores in systems.items():
        for speaker, own in scores.by_group(speakers).items():
            row = rows.setdefault(speaker, {"speaker": speaker or "(not named)", "clips": len(own.references)})
            row |= {metric + suffix: own.rate(metric) for metric in ("wer", "cer")}
    return list(rows.values())
