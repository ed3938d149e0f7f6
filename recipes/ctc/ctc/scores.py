"""From a split's transcripts to its metrics, and to the files and tables that show its errors."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import auricle
from auricle.text import ClipScores, error_rates, worst_first

_ROWS_SHOWN = 20


class Hypothesis(NamedTuple):
    clip: str
    speaker: str
    reference: str
    greedy: str
    with_model: str | None  # the language model's turn comes only when results are taken
    language: str = ""


def score_split(brain: auricle.StepBrain, split: str, clips: Sequence[Hypothesis]) -> dict[str, float]:
    """The rates without a suffix are greedy. Results also get their intervals, and the files that a paper needs."""
    names, speakers, references, greedy, with_model, languages = zip(*clips, strict=True)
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
    if any(languages):
        metrics |= _score_languages(brain, split, languages, systems)
    return metrics


def _score_languages(
    brain: auricle.StepBrain, split: str, languages: Sequence[str], systems: dict[str, ClipScores]
) -> dict[str, float]:
    """Each language's rates, and their plain means, in which a small language counts as much as a large one."""
    rows = _by_group("language", languages, systems)
    if brain.phase is auricle.Phase.SCORE:
        brain.outputs.write_csv(f"languages_{split}.csv", rows[0], (row.values() for row in rows))
        brain.log_table(f"Scores by language ({split})", rows)
    metrics = {}
    for rate in (metric + suffix for suffix in systems for metric in ("wer", "cer")):
        metrics[f"{rate}_language_mean"] = fmean(row[rate] for row in rows)
        metrics |= {f"{rate}_in_{row['language']}": row[rate] for row in rows}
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
        rows = _by_group("speaker", speakers, systems)
        brain.outputs.write_csv(f"speakers_{split}.csv", rows[0], (row.values() for row in rows))
        brain.log_table(f"Scores by speaker ({split})", rows)


def _by_group(kind: str, groups: Sequence[str], systems: dict[str, ClipScores]) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for suffix, scores in systems.items():
        for group, own in scores.by_group(groups).items():
            row = rows.setdefault(group, {kind: group or "(not named)", "clips": len(own.references)})
            row |= {metric + suffix: own.rate(metric) for metric in ("wer", "cer")}
    return list(rows.values())
