"""Searching a recogniser's probabilities, and spreading the next stretches to transcribe."""

from collections import Counter

import numpy as np
import pytest
import torch
from torchaudio.functional import forced_align

from auricle import InputError
from auricle.files import write_json
from auricle.inference import Strict
from auricle.text import Vocabulary
from ctc.spotting import find_matches
from ctc.spread import Candidate, spread
from ctc.word_index import WordIndex
from support.made_up_speech import VOCABULARY, sentences, spoken


def test_the_best_match_is_the_best_forced_alignment_of_any_stretch(monkeypatch):
    monkeypatch.setattr("ctc.spotting._EACH_FRAME", 0.0)
    scores = torch.from_numpy(np.random.default_rng(0).normal(0, 3, (25, 5))).log_softmax(-1)
    tokens = [2, 3, 3, 4]
    spans = [(start, stop) for start in range(1, 25) for stop in range(start + 5, 26)]
    theirs = {span: float(forced_align(scores[None, slice(*span)], torch.tensor([tokens]))[1].sum()) for span in spans}
    (match,) = find_matches(scores.numpy(), tokens, Vocabulary.of("abc", word_spaces=False), 1)
    assert match.log_probability == pytest.approx(max(theirs.values()))
    assert (match.start, match.stop) == max(theirs, key=theirs.get)


def test_a_misspelt_word_is_found_in_a_long_recording_and_none_across_two(tmp_path, monkeypatch):
    monkeypatch.setattr("ctc.word_index._VALUES_AT_ONCE", 500 * len(VOCABULARY))
    long, starts = spoken([*sentences(5), "ab mnop cd", *sentences(5, seed=1), "mnop", "abmnopab mn"], wrong=0)
    long[starts[41] + 3, VOCABULARY.ids["a"]] = long[starts[41] + 3].max() + 1
    recordings = {str(tmp_path / "long.wav"): long[:-55], str(tmp_path / "short.wav"): spoken(["op"], 0)[0][10:]}
    index = WordIndex(tmp_path / "index", VOCABULARY)
    write_json(tmp_path / "index/frames.json", {"seconds": 0.02})
    for path, logits in recordings.items():
        open(path, "w").close()
        assert index.missing([path], Strict()) == [path]
        index.add_logits(path, np.array_split(logits, 3))
    hits = index.search("MNOP", list(recordings), 4)
    assert [hit.start for hit in hits[:3]] == pytest.approx(np.array([starts[83], starts[41], starts[84] + 6]) / 50)
    assert "ab maop cd" in hits[1].context and hits[3].score < 0.1
    assert index.search("ab mnop", list(recordings), 1)[0].start == pytest.approx(starts[40] / 50)
    assert index.missing(list(recordings), Strict()) == []
    with pytest.raises(InputError, match="cannot write z"):
        index.search("maze", list(recordings), 1)


def test_speakers_get_equal_shares_from_all_over_their_recordings():
    candidates = [Candidate(f"{n // 100}.wav", "rare" if n % 10 == 0 else "usual", 3) for n in range(200)]
    chosen = spread(candidates, 60)
    assert set(Counter(candidates[n][:2] for n in chosen).values()) == {5}
    assert max(np.diff(chosen)) < 30 and spread(candidates, 1e6) == list(range(200))
