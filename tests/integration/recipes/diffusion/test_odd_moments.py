"""The oddest moments of a folder: their scores, their spread over kinds, and their way to the classifier."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from scipy.spatial.distance import cdist

import auricle
from auricle.inference import Strict
from diffusion.frames import Frames, Heard
from diffusion.neighbours import rank, spread
from support import CLASSIFIER, DIFFUSION, rows, start
from support.processes import Started
from support.small_encoders import save_small

RATE = 8000


def heard(vectors, name="a", seconds_apart=60):
    starts = RATE * seconds_apart * np.arange(len(vectors))
    return Heard([auricle.Clip(name, "", "", 5.0, at, at + 5 * RATE) for at in starts], vectors.astype("f"))


def test_oddness_is_the_cosine_distance_along_half_whitened_components():
    vectors = np.random.default_rng(0).normal(size=(60, 30)) @ np.random.default_rng(1).normal(size=(30, 30))
    left, sizes, _ = np.linalg.svd((vectors - vectors.mean(0)) / vectors.std(0), full_matrices=False)
    points = left[:, :20] * sizes[:20] ** 0.5
    expected = np.sort(cdist(points[:10], points[10:], "cosine"))[:, :3].mean(1)
    assert rank(heard(vectors[:10]), heard(vectors[10:], "b")).oddness == pytest.approx(expected, abs=1e-3)
    with pytest.raises(auricle.InputError, match="there are 9"):
        rank(heard(vectors[:10]), heard(vectors[:9], "b"))
    with pytest.raises(auricle.InputError, match="over 30 s away"):
        rank(heard(vectors[:10], seconds_apart=5))


def test_a_long_event_does_not_vouch_for_itself_nor_fill_the_page():
    rng = np.random.default_rng(0)
    kinds = np.zeros(200, int)
    kinds[1::2] = 1
    kinds[50:56] = 2
    kinds[150] = 3
    ranking = rank(heard(rng.normal(size=(4, 40))[kinds] + 0.02 * rng.normal(size=(200, 40)), seconds_apart=5))
    assert set(kinds[np.argsort(-ranking.oddness)[:7]]) == {2, 3}
    assert sorted(kinds[spread(ranking, 2)]) == [2, 3] and (kinds[spread(ranking, 5)] == 2).sum() == 1


@pytest.mark.slow
def test_a_window_has_the_mean_and_deviation_of_its_layer_and_is_computed_once(tmp_path, monkeypatch):
    wave = np.random.default_rng(0).normal(0, 0.1, 16000 * 12).astype("f") * np.linspace(0, 1, 16000 * 12, dtype="f")
    soundfile.write(path := str(tmp_path / "a.wav"), wave, 16000, "FLOAT")
    frames = Frames(save_small("whisper", tmp_path / "encoder"), None, tmp_path / "frames", "cpu")
    first = frames.hear([path], Strict())
    with torch.no_grad():
        outputs = frames.encoder(torch.from_numpy(wave[None, -80000:]), layer=1)[0]
    assert [window.start / 16000 for window in first.windows] == [0, 5, 7]
    assert first.vectors[2] == pytest.approx(torch.cat([outputs.mean(0), outputs.std(0, correction=0)]), abs=5e-3)
    monkeypatch.setattr(frames, "_compute", None)
    assert (frames.hear([path], Strict()).vectors == first.vectors).all()


@pytest.mark.slow
def test_the_page_leads_with_the_planted_sounds_and_the_classifier_reads_its_answers(tmp_path):
    rng = np.random.default_rng(0)
    (season := tmp_path / "season").mkdir()
    planted = {("season/=1.wav", 10.0): 0.4, ("season/=4.wav", 5.0): 2.2}
    for number in range(6):
        wave = rng.normal(0, 0.02, 20 * RATE)
        for (name, at), pitch in planted.items():
            if name == f"season/={number}.wav":
                wave[round(at * RATE) :][: 5 * RATE] = 0.3 * np.sin(pitch * np.arange(5 * RATE))
        soundfile.write(season / f"={number}.wav", wave, RATE)
    (season / "bad.wav").write_text("not audio")
    options = [f"--encoder={save_small('whisper', tmp_path / 'encoder')}", f"--frames_folder={tmp_path}/frames"]
    command = [DIFFUSION / "odd.py", season, f"--output={tmp_path}/odd.html", "--count=10", "--label=tone", *options]
    Started(command).finish(2, "bad.wav is skipped")

    assert len(rows(tmp_path / "odd.csv")) == 24
    table = json.loads(re.search(r"const table = (.*);", (tmp_path / "odd.html").read_text())[1])
    places = [(row[0], float(row[1])) for row in table["rows"]]
    assert set(places[:2]) == set(planted) and len(set(places)) == 10
    answers = [[*row, "yes" if place in planted else "no"] for row, place in zip(table["rows"], places, strict=True)]
    pd.DataFrame(answers, columns=table["header"]).to_csv(tmp_path / "answers.csv", index=False)
    options = [f"--train_csv={tmp_path}/answers.csv", "--valid_share=0", "--test_share=0", "--mode=prepare"]
    start(CLASSIFIER, tmp_path / "run", *options).finish()
    labels = [row["label"] for row in rows(tmp_path / "run/manifests/train.csv")]
    assert len(labels) == 10 and sum("tone" in each for each in labels) == 2
