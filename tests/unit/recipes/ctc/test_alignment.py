"""On made-up frames, whose word times are known."""

import tracemalloc

import numpy as np
import pytest
import torch
from torchaudio.functional import forced_align, merge_tokens

from auricle import InputError
from auricle.inference.alignment import align_words
from auricle.inference.word_times import KnownText
from ctc.segments import cut_segments
from support.made_up_speech import VOCABULARY, aligned, sentences, spoken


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


@pytest.mark.slow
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


def test_a_poor_model_gives_up_no_word():
    texts = sentences(12)
    logits, starts = spoken(texts, wrong=0.7)
    logits[:, 3:] -= 4 * (np.arange(len(logits)) % 400 < 100)[:, None]  # for stretches it is nearly deaf
    words = aligned(2 * logits, " ".join(texts)).words
    assert all(word.end > word.start for word in words)
    assert np.mean(np.abs(np.array([word.start for word in words]) - np.array(starts) / 50) < 0.3) > 0.9


def test_a_sentence_that_the_text_lacks_takes_no_word_of_the_next():
    first, unwritten, last = sentences(3)
    logits, starts = spoken([first, f"abcd {unwritten}", f"abcd {last}"], wrong=0)
    logits[starts[17], VOCABULARY.ids["p"]] += 13  # it is heard better in the wrong place
    assert aligned(logits, f"{first} abcd {last}").words[8].start == pytest.approx(starts[17] / 50, abs=0.1)
