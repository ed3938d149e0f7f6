"""On made-up frames, whose word times are known."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchaudio.functional import forced_align, merge_tokens

from auricle import InputError
from auricle.inference.alignment import align_words
from auricle.inference.word_times import KnownText
from auricle.text import Vocabulary
from ctc.segments import cut_segments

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


def test_a_true_text_is_aligned_as_torchaudio_aligns_it():
    (text,) = sentences(1)
    logits, _ = spoken([text])
    scores = torch.from_numpy(logits[None]).log_softmax(-1)
    path, _ = forced_align(scores, torch.tensor([VOCABULARY.encode(text)]))
    theirs = VOCABULARY.words(path[0].tolist())
    assert len(merge_tokens(path[0], path[0].float())) == len(text)
    ours = align_words([logits], [VOCABULARY.encode(word) for word in text.split()], VOCABULARY)
    assert [each[:2] for each in ours] == [each[1:] for each in theirs]


def test_an_opening_a_skipped_sentence_and_unknown_characters():
    opening, first, skipped, second, aside, third = sentences(6)
    logits, starts = spoken([opening, first, second, aside, third])
    written = [first.title() + " —", skipped, second[:1] + "ʘ" + second[2:], third]
    alignment = aligned(logits, "\n".join(written))
    assert alignment.text == " ".join(written)
    heard = [word for word in alignment.words if word.end > word.start]
    assert [word.start for word in heard] == pytest.approx(np.array(starts[8:24] + starts[32:]) / 50, abs=0.1)
    segments = cut_segments(alignment, longest=15, min_score=0.35)
    assert [each.clip.text for each in segments] == list(written)
    assert [each.doubt for each in segments] == ["", "not heard", "", ""]


def test_a_misread_sentence_and_a_number_are_doubtful():
    texts = sentences(3)
    logits, _ = spoken(texts, wrong=0)
    misread = "".join("p" if at % 4 == 1 and letter != " " else letter for at, letter in enumerate(texts[1]))
    with_number = " ".join(["42", *texts[2].split()[1:]])
    segments = cut_segments(aligned(logits, f"{texts[0]} {misread} {with_number}"), 15, 0.35)
    assert [each.doubt for each in segments] == ["", "low score", "a number is not spelt out"]
    assert segments[0].score == 1


def test_a_long_recording_is_aligned_in_pieces_and_little_memory():
    texts = sentences(120)
    logits, starts = spoken(texts)
    tracemalloc.start()
    words = aligned(logits, " ".join(texts)).words
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # one table of frames and states would be 200 MB
    assert np.mean(np.abs(np.array([word.start for word in words]) - np.array(starts) / 50) < 0.1) > 0.99


@pytest.mark.parametrize(("text", "message"), [("… !", "has no words"), ("доброе утро", "cannot write most")])
def test_a_text_that_cannot_be_aligned_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        KnownText(text, VOCABULARY)
