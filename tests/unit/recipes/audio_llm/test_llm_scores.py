"""Scores beside guessing, the verdict that follows from them, and the piano roll."""

import jiwer
import numpy as np
import pytest
import sacrebleu
from scipy import stats

import auricle
from audio_llm import midi
from audio_llm.scoring.metrics import Spell
from audio_llm.scoring.report import baseline_rows, keys_shown, piano_roll
from audio_llm.scoring.scores import Scores
from audio_llm.scoring.verdict import judge_listening
from auricle.reporting import Verdict

LEARNING = Verdict("learning", "The loss fell.")
RIGHT = ["yes", "yes", "yes", "no"] * 10
ROTATED = RIGHT[1:] + RIGHT[:1]


def scored(**tasks):
    """For each task: its references, its answers, and its answers when each example hears the next one's audio."""
    records, control = [], []
    for task, columns in tasks.items():
        for row, (right, said, shuffled) in enumerate(zip(*columns, strict=True)):
            facts = {"id": f"{task}{row}", "set": "data", "task": task, "references": [right]}
            records.append(facts | {"answer": said, "heard": auricle.Clip(f"{row}.wav")})
            control.append(facts | {"answer": shuffled, "heard": auricle.Clip(f"{row + 1}.wav")})
    scores = Scores(records, Spell(), names_sets=False)
    scores.add_control(control)
    return scores


def verdict(scores, step=5):
    return judge_listening(LEARNING, [{"step": step} | scores.of_answers() | scores.of_baselines()])


def test_one_answer_to_everything_scores_well_and_is_found_out():
    scores = scored(rain=(RIGHT, ["Yes."] * 39 + ["yes"], ["yes"] * 40))
    (row, _) = baseline_rows(scores)
    assert list(row.values()) == ["rain", "accuracy", 0.75, 0.75, 0.75, 1.0, "Yes."]
    assert verdict(scores).word == "ignores the audio" and "100% of them are one" in verdict(scores).reason
    assert verdict(scores, step=0) == LEARNING


def test_each_task_has_its_own_scores_and_its_own_verdict():
    scores = scored(counting=(RIGHT, RIGHT, ROTATED), emotion=(RIGHT, ROTATED, ROTATED))
    found = scores.of_answers() | scores.of_baselines()
    assert [found[f"{part}accuracy"] for part in ("", "counting/", "emotion/")] == [0.75, 1, 0.5]
    assert found["counting/shuffled_accuracy"] == 0.5 and found["counting/commonest_share"] == 0.75
    interval = stats.ttest_1samp(np.array(RIGHT) != np.array(ROTATED), 0).confidence_interval()
    assert (found["counting/audio_gain_low"], found["counting/audio_gain_high"]) == pytest.approx(interval)
    word, reason = verdict(scores)
    assert word == "ignores the audio" and "for emotion are no better" in reason and "for counting are better" in reason
    assert verdict(scored(counting=(RIGHT, RIGHT, ROTATED))).word == "learning"


@pytest.mark.parametrize("clips", [3, 4])
def test_a_few_clips_earn_no_verdict_either_way(clips):
    word, reason = verdict(scored(counting=(RIGHT[:clips], RIGHT[:clips], ROTATED[:clips])))
    assert word == "unmeasured" and "too few validation clips" in reason


def test_sentences_score_as_in_sacrebleu_and_jiwer():
    right, said = ["il a bu du thé", "la pluie tombe"], ["il a vu du the", "la nuit tombe vite"]
    found = scored(recognition=(right, said, said), translation=(right, said, said)).of_answers()
    assert found["recognition/cer"] == pytest.approx(jiwer.cer(right, said))
    assert found["translation/chrf"] == pytest.approx(sacrebleu.corpus_chrf(said, [right]).score / 100)


def test_the_piano_roll_has_each_note_at_its_key_and_time():
    played = [midi.Note(-1, 0.5, 60, 9), midi.Note(1.5, 3, 72, 9)]
    said = midi.from_window(midi.to_tokens([played[0], played[1]._replace(pitch=71)], 0, 2), 2)
    pixels, keys = piano_roll(played, said, 2).astype(int), keys_shown(played + said)

    def drawn(is_coloured):
        by_key = is_coloured.reshape(len(keys), -1, is_coloured.shape[1]).any(1)[::-1]
        spans = {key: np.flatnonzero(row) * 2 / len(row) for key, row in zip(keys, by_key, strict=True) if row.any()}
        return {key: (round(times[0], 1), round(times[-1], 1)) for key, times in spans.items()}

    blueness = pixels[..., 2] - pixels[..., 0]
    assert drawn(blueness > 99) == {60: (0, 0.5), 72: (1.5, 2)} and drawn(blueness < -99) == {
        60: (0, 0.5),
        71: (1.5, 2),
    }
