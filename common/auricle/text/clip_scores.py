"""Each clip's errors, and what a paper reports from them: intervals, scores by speaker, and confusions."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from auricle.text.significance import rate_interval

Row = dict[str, object]
COUNT_COLUMNS = {"wer": ("word_errors", "words"), "cer": ("character_errors", "characters")}


@dataclass(frozen=True)
class ClipScores:
    """One system's transcripts of some clips, normalised. Without `word_spaces`, each character counts as a word."""

    references: Sequence[str]
    hypotheses: Sequence[str]
    word_spaces: bool = True

    def counts(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's errors and length, for `wer` or `cer`."""
        split = str.split if metric == "wer" and self.word_spaces else list
        pairs = [(split(reference), split(hypothesis)) for reference, hypothesis in self._pairs()]
        errors = [Levenshtein.distance(reference, hypothesis) for reference, hypothesis in pairs]
        return np.array(errors), np.array([len(reference) for reference, _ in pairs])

    def rate(self, metric: str) -> float:
        errors, lengths = self.counts(metric)
        return float(errors.sum() / max(1, lengths.sum()))

    def rates(self, suffix: str = "", intervals: bool = False) -> dict[str, float]:
        """`wer` and `cer`, and for a text with diacritics `cer_no_marks`. Intervals end in `_low` and `_high`."""
        found = {}
        for metric in COUNT_COLUMNS:
            name = metric + suffix
            found[name] = self.rate(metric)
            if intervals:
                found[f"{name}_low"], found[f"{name}_high"] = rate_interval(*self.counts(metric))
        references = list(map(without_marks, self.references))
        hypotheses = list(map(without_marks, self.hypotheses))
        if references != [unicodedata.normalize("NFC", text) for text in self.references]:
            found[f"cer{suffix}_no_marks"] = ClipScores(references, hypotheses).rate("cer")
        return found

    def columns(self, suffix: str = "") -> dict[str, Sequence[object]]:
        """For `errors_<split>.csv`, which `paired_tests` reads."""
        found: dict[str, Sequence[object]] = {"reference": self.references, f"hypothesis{suffix}": self.hypotheses}
        for metric, (errors, lengths) in COUNT_COLUMNS.items():
            found[errors + suffix], found[lengths] = (counts.tolist() for counts in self.counts(metric))
        return found

    def by_group(self, groups: Sequence[str]) -> dict[str, "ClipScores"]:
        members = defaultdict(list)
        for group, pair in zip(groups, self._pairs(), strict=True):
            members[group].append(pair)
        texts = {group: tuple(zip(*members[group], strict=True)) for group in sorted(members)}
        return {group: ClipScores(said, written, self.word_spaces) for group, (said, written) in texts.items()}

    def confusions(self, most: int) -> list[Row]:
        """The commonest character errors, each with its share of all errors."""
        counts: Counter[tuple[str, str]] = Counter()
        for reference, hypothesis in self._pairs():
            for edit in Levenshtein.editops(reference, hypothesis):
                said = "" if edit.tag == "insert" else reference[edit.src_pos]
                written = "" if edit.tag == "delete" else hypothesis[edit.dest_pos]
                counts[said, written] += 1
        return [
            {"reference": _shown(said), "written": _shown(written), "count": count, "share": count / counts.total()}
            for (said, written), count in counts.most_common(most)
        ]

    def _pairs(self) -> Iterator[tuple[str, str]]:
        return zip(self.references, self.hypotheses, strict=True)


def without_marks(text: str) -> str:
    """Without combining marks, such as accents and tones, and without tone letters."""
    parts = unicodedata.normalize("NFD", text)
    plain = [part for part in parts if not unicodedata.combining(part) and unicodedata.category(part) != "Sk"]
    return unicodedata.normalize("NFC", "".join(plain))


def _shown(character: str) -> str:
    if character in ("", " "):
        return "(space)" if character else "(nothing)"
    return f"\u25cc{character}" if unicodedata.combining(character) else character
