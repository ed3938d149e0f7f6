"""Made-up frames, whose word times are known."""

from types import SimpleNamespace

import numpy as np

from auricle.inference.word_times import KnownText
from auricle.text import Vocabulary

VOCABULARY = Vocabulary.of("abcdefghijklmnop")


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        " ".join("".join(rng.choice(list("abcdefghijklmnop"), rng.integers(2, 7))) for _ in range(8))
        for _ in range(count)
    ]


def spoken(texts, wrong=0.1):
    """Logits with a share of misheard letters and a pause after each text, and each word's first frame."""
    rng, path, starts = np.random.default_rng(0), [0] * 10, []
    for text in texts:
        for word in text.split():
            starts.append(len(path))
            path += [each for token in VOCABULARY.encode(f"{word} ") for each in (token, 0, 0)]
        path += [0] * 50
    path = np.array(path)
    logits = rng.normal(size=(len(path), len(VOCABULARY))).astype(np.float32)
    logits[np.arange(len(path)), path] += 10
    misheard = np.flatnonzero((path > VOCABULARY.space) & (rng.random(len(path)) < wrong))
    logits[misheard, rng.integers(3, len(VOCABULARY), len(misheard))] += 12
    return logits, starts


def aligned(logits, text):
    frames = SimpleNamespace(blocks=[logits], seconds=len(logits) / 50, source=SimpleNamespace(name="x"))
    return KnownText(text, VOCABULARY).aligned_with(frames, 0.02)
