import numpy as np
import pytest
import scipy.signal
import scipy.stats
import torch
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from auricle import Clip, Draw
from auricle.files.spreadsheet import from_cell, to_cell
from auricle.inference import clock_start
from classifier.data.augment import Augmentation, WindowReader, join_neighbours
from classifier.network.fourier import FactoredMel
from classifier.network.frontend import PCEN, MelSpectrogram
from classifier.network.loss import focal
from classifier.scoring.metrics import Scored, intervals, score_head, wilson
from classifier.scoring.thresholds import best_threshold
from support import noise, write_audio


@pytest.mark.parametrize("seed", range(10))
def test_metrics_match_scikit_learn_with_masks_and_ties(seed):
    rng = np.random.default_rng(seed)
    present, annotated = rng.random((40, 6)) < 0.3, rng.random((40, 6)) < 0.8
    present[:, 0], present[:, 1] = False, True  # a class with no positives, and one with no negatives
    logits = (rng.normal(size=present.shape) + present).round()
    metrics, per_class = score_head(Scored(logits, present, annotated))

    def each(score, truths, guesses, masks):
        return [score(y[m], s[m]) for y, s, m in zip(truths, guesses, masks, strict=True) if y[m].any()]

    areas = each(roc_auc_score, present.T[2:], logits.T[2:], annotated.T[2:])
    assert [scores.roc_auc for scores in per_class] == pytest.approx([np.nan, np.nan, *areas], nan_ok=True)
    assert metrics["roc_auc"] == pytest.approx(np.mean(areas))
    assert metrics["roc_auc_geometric"] == pytest.approx(np.prod(areas) ** (1 / 4))
    assert metrics["cmap"] == pytest.approx(np.mean(each(average_precision_score, present.T, logits.T, annotated.T)))
    ranked = (part[annotated.sum(1) > 1] for part in (present, logits, annotated))
    assert metrics["map"] == pytest.approx(np.mean(each(average_precision_score, *ranked)))


def test_top_1_shares_ties_and_ignores_what_is_not_annotated():
    logits = np.array([[1, 1, 0], [9, 2, 1], [0, 1, 2], [3, 2, 1]], float)
    present = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
    assert score_head(Scored(logits, present, logits != 9))[0]["accuracy"] == (0.5 + 1 + 0) / 3


def test_the_mel_spectrogram_follows_its_definition():
    wave = noise(0.51, 32000)
    found = MelSpectrogram(32000, 320, 640, 128, 50, None, 1)(torch.from_numpy(wave)[None])[0]
    window = scipy.signal.windows.hann(640)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave, 160), 640)[::320]
    magnitudes = np.abs(np.fft.rfft(frames * window / window.sum(), 1024))
    mels, edges = 1127 * np.log1p(np.fft.rfftfreq(1024, 1 / 32000) / 700), 1127 * np.log1p(np.array([50, 16000]) / 700)
    corners = np.linspace(*edges, 130)
    triangles = np.stack([np.interp(mels, corners[band : band + 3], [0, 1, 0]) for band in range(128)], axis=1)
    assert found.shape == (51, 128)
    np.testing.assert_allclose(found, magnitudes @ triangles, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(
    ("hop", "length", "power"), [(320, 640, 1), (640, 1024, 2), (160, 64, 1), (77, 301, 1), (3, 4, 2), (9000, 2000, 1)]
)
def test_the_exports_front_end_equals_the_fft(hop, length, power):
    mel, waves = MelSpectrogram(16000, hop, length, 24, 0, None, power), torch.from_numpy(noise(1.001)).reshape(2, -1)
    np.testing.assert_allclose(FactoredMel(mel, waves.shape[1])(waves), mel(waves), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("smoothing", [0.01, 0.145, 1.0])
def test_pcen_equals_its_recursion(smoothing):
    energy = np.random.default_rng(0).exponential(0.01, (500, 4))
    level, _ = scipy.signal.lfilter([smoothing], [1, smoothing - 1], energy, axis=0, zi=(1 - smoothing) * energy[:1])
    expected = (energy / (1e-6 + level) ** 0.8 + 0.01) ** 0.25 - 0.01**0.25
    found = PCEN(500, smoothing, 0.8, 0.01, 4)(torch.tensor(energy, dtype=torch.float32)[None])[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_mixing_sums_waves_and_joins_labels():
    mixed = torch.tensor([[False], [True], [True]])
    assert join_neighbours(torch.tensor([[1.0], [2.0], [4.0]]), mixed).flatten().tolist() == [1, 3, 6]
    assert join_neighbours(torch.eye(3, dtype=torch.bool), mixed).int().tolist() == [[1, 0, 0], [1, 1, 0], [0, 1, 1]]


def test_augmentation_draws_what_its_settings_say():
    rng, augmentation = np.random.default_rng(0), Augmentation(0.15, 0.25, 0.6, 0.5, 1, 0.2, 0.0)
    draws = [augmentation.draw(100, 16, rng) for _ in range(2000)]
    draws = {name: np.array([each[name] for each in draws]) for name in draws[0]}
    assert (draws["peak"].min(), draws["peak"].max()) == pytest.approx((0.15, 0.25), abs=1e-3)
    assert (draws["mixed"].mean(), (draws["band_gain"][:, -1] < 1).mean()) == pytest.approx((0.6, 0.5), abs=0.03)
    assert (np.diff(draws["band_gain"]) <= 0).all()
    assert (draws["hidden_frames"].sum(1).max(), draws["hidden_bands"].sum()) == (20, 0)


@pytest.mark.parametrize("seconds", [0.3, 1, 2, 20])
def test_windows_are_random_in_training_and_the_start_in_evaluation(tmp_path, seconds):
    clip = Clip(str(write_audio(tmp_path / "a.wav", seconds)), duration=seconds, stop=round(seconds * 16000))
    whole, read = clip.read(16000), WindowReader(16000, 1.0, 10)
    first, *others = (read(clip, Draw(np.random.default_rng(seed), 1.0, seed > 0)) for seed in range(4))
    np.testing.assert_array_equal(first, np.pad(whole, (0, 16000))[:16000])
    assert all(len(each) == 16000 and np.trim_zeros(each).tobytes() in whole.tobytes() for each in others)
    assert len({each.tobytes() for each in others}) == (1 if seconds == 1 else 3)


def test_focal_loss():
    assert focal(torch.tensor([np.log(3)]), torch.ones(1).double()).item() == pytest.approx(-np.log(0.75) / 16)


@pytest.mark.parametrize("text", ["=1+1", "@a", "-x", "'=1", "'tis", "dog", ""])
def test_spreadsheet_cells_stay_text_and_read_back(text):
    assert not to_cell(text).startswith(("=", "@", "-")) and from_cell(to_cell(text)) == text


@pytest.mark.parametrize(("right", "trials"), [(7, 7), (0, 3), (73, 80)])
def test_wilsons_interval_matches_scipy(right, trials):
    expected = scipy.stats.binomtest(right, trials).proportion_ci(method="wilson")
    assert wilson(right / trials, trials) == pytest.approx(expected, abs=1e-4)


def test_the_intervals_of_small_splits_cover_the_true_scores():
    def scores(counts, rng):
        present = np.eye(3, dtype=bool).repeat(counts, axis=0)
        scored = Scored(rng.normal(size=present.shape) + 2 * present, present, np.ones_like(present))
        metrics = score_head(scored)[0]
        return metrics | intervals(scored, np.arange(len(present)), metrics)

    rng = np.random.default_rng(0)
    true, small = scores([600, 1200, 2400], rng), [scores([2, 4, 8], rng) for _ in range(100)]
    for name in ("accuracy", "cmap", "roc_auc"):
        assert np.mean([each[f"{name}_low"] <= true[name] <= each[f"{name}_high"] for each in small]) >= 0.93
        assert true[f"{name}_high"] - true[f"{name}_low"] < 0.04


@pytest.mark.parametrize("seed", range(3))
def test_no_threshold_has_a_better_f1_than_the_chosen_one(seed):
    rng = np.random.default_rng(seed)
    present, annotated = rng.random(50) < 0.3, rng.random(50) < 0.8
    logits = (2 * rng.normal(size=50) + 2 * present).round()
    truth, confidences = present[annotated], 1 / (1 + np.exp(-logits[annotated]))
    best = max(f1_score(truth, confidences >= each) for each in set(confidences))
    assert f1_score(truth, confidences >= best_threshold(logits, present, annotated)) == best
    assert best_threshold(logits, np.arange(50) < 2, annotated) is None


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("site/20240501_053000.WAV", "2024-05-01 05:30:00"),
        ("S4A20991234_0+1_20240501$053000.wav", "2024-05-01 05:30:00"),
        ("2024-05-01T05-30-00Z.flac", "2024-05-01 05:30:00"),
        ("20240501_053000/a.wav", "None"),
        ("20241301_053000.wav", "None"),
    ],
)
def test_the_time_in_a_recorders_file_name(name, time):
    assert str(clock_start(name)) == time
