#!/usr/bin/env python3
"""Average precision of `find`, against searching the draft's text, and the time of a query over ten hours.

python recipes/ctc/experiments/finding.py results/ctc/laptop/export test.csv

The queries are the table's words of four letters or more that are in two clips or more. A clip counts as found at
the rank of its best place. The draft is searched for the word itself, and also by edit distance to its nearest word.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas
from rapidfuzz.distance import Levenshtein
from sklearn.metrics import average_precision_score

import auricle
from auricle.inference import Strict, Transcriber
from ctc.word_index import WordIndex

FRAMES_IN_AN_HOUR = 180_000


def report_precision(index: WordIndex, paths: list[str], texts: list[str], drafts: list[str]) -> None:
    counts = Counter(word for text in texts for word in set(text.split()))
    queries = [
        word for word, count in counts.items() if count > 1 and len(word) > 3 and index.vocabulary.spelling(word)
    ]
    precisions = []
    for word in queries:
        best = {hit.file: hit.score for hit in reversed(index.search(word, paths, 100))}
        rankings = {
            "find": [best.get(path, 0.0) for path in paths],
            "the word in the draft": [word in draft.split() for draft in drafts],
            "the draft's nearest word": [
                max((Levenshtein.normalized_similarity(word, each) for each in draft.split()), default=0.0)
                for draft in drafts
            ],
        }
        is_said = [word in text.split() for text in texts]
        precisions.append({name: average_precision_score(is_said, scores) for name, scores in rankings.items()})
    print(f"Mean average precision of {len(queries)} words in {len(paths)} clips:")
    print(pandas.DataFrame(precisions).mean().round(3).to_string())


def report_time(index: WordIndex, scratch: Path, phrases: list[str]) -> None:
    """What was stored is repeated, as ten recordings of an hour."""
    hour = np.resize(index.store.read(range(len(index.store))), (FRAMES_IN_AN_HOUR, len(index.vocabulary)))
    paths = [str(scratch / f"{number}.wav") for number in range(10)]
    for path in paths:
        Path(path).touch()
        index.add_logits(path, np.array_split(hour, 20))
    for phrase in phrases:
        started = time.process_time()
        index.search(phrase, paths, 50)
        print(f"'{phrase}' in ten hours: {time.process_time() - started:.2f} s of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an export of the ctc recipe")
    parser.add_argument("table", type=Path, help="clips, in the columns wav and text")
    parser.add_argument("--every", type=int, default=1, help="with 3, only every third clip")
    options = parser.parse_args()
    table = pandas.read_csv(options.table, keep_default_na=False)[:: options.every]
    paths = [str(options.table.parent / name) for name in table.wav]
    model = auricle.load(options.model, num_threads=1)
    assert isinstance(model, Transcriber)
    with tempfile.TemporaryDirectory() as scratch:
        index = WordIndex(Path(scratch, "index"), model.vocabulary)
        index.add(paths, model, Strict())
        drafts = [str(model.transcribe(path)) for path in paths]
        report_precision(index, paths, list(table.text), drafts)
        words = table.text[0].split()
        report_time(index, Path(scratch), [max(words, key=len), " ".join(words[:3])])


if __name__ == "__main__":
    auricle.run_script(main)
