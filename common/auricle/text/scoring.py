"""Word and character error rates over a whole corpus: all errors over all words, not a mean of rates."""

from collections.abc import Sequence
from typing import Any

import jiwer


def error_rates(references: Sequence[str], hypotheses: Sequence[str]) -> dict[str, float]:
    """`wer` and `cer` over all the sentences together, with the counts `word_errors` and `words`."""
    words = jiwer.process_words(list(references), list(hypotheses))
    return {
        "wer": words.wer,
        "cer": jiwer.process_characters(list(references), list(hypotheses)).cer,
        "word_errors": words.substitutions + words.deletions + words.insertions,
        "words": words.hits + words.substitutions + words.deletions,
    }


def worst_first(
    names: Sequence[str], references: Sequence[str], hypotheses: Sequence[str], by_words: bool
) -> list[dict[str, Any]]:
    """A row for each clip, the most errors first. Its `alignment` has the two texts above each other."""
    process = jiwer.process_words if by_words else jiwer.process_characters
    entries = []
    for name, reference, hypothesis in zip(names, references, hypotheses, strict=True):
        result = process(reference, hypothesis)
        errors = result.substitutions + result.deletions + result.insertions
        lines = jiwer.visualize_alignment(result, show_measures=False, skip_correct=False).strip("\n").splitlines()
        rows = "\n".join(line.rstrip() for line in lines[1:] if line.strip())
        entries.append(
            {"clip": name, "errors": errors, "reference": reference, "hypothesis": hypothesis, "alignment": rows}
        )
    return sorted(entries, key=lambda entry: (-entry["errors"], entry["clip"]))
