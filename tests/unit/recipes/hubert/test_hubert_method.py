from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from scipy.fft import dct
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.metrics.pairwise import cosine_similarity, paired_cosine_distances
from sklearn.preprocessing import scale
from transformers.audio_utils import mel_filter_bank, spectrogram

import auricle
from auricle.encoders import new_convnet
from auricle.nn import SpanMask
from hubert.examples import Examples
from hubert.targets import ClusterHead, Clusters, Components, FrameHead, divergences
from hubert.teacher import Cepstra
from support import noise


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_components_are_scikit_learns_each_divided_by_the_root_of_its_deviation():
    frames = torch.randn(500, 12) @ torch.randn(12, 12) * torch.arange(1, 13) + 7
    components = Components(12, 4)
    components.fit(frames)
    expected = PCA(4).fit_transform(scale(frames.double().numpy()))
    np.testing.assert_allclose(components(frames).abs(), np.abs(expected / expected.std(0) ** 0.5), atol=2e-3)


def test_clusters_find_what_was_planted_and_refuse_too_few_frames():
    planted = torch.randint(5, (400,))
    frames = 10 * torch.randn(5, 8)[planted] + torch.randn(400, 8) + 300
    clusters = Clusters(8, 5)
    clusters.fit(frames)
    with torch.autocast("cpu", torch.bfloat16):
        assert adjusted_rand_score(planted, clusters(frames)[:, 0]) == 1
    with pytest.raises(auricle.InputError, match="4 frames are too few for clusters=5"):
        clusters.fit(frames[:4])


@torch.no_grad()
def test_the_three_losses_are_those_of_scikit_learn_and_scipy():
    frames = torch.randn(1, 30, 8)
    wanted = torch.randn(1, 30, 6)
    head = FrameHead(8, 6)
    expected = paired_cosine_distances(head(frames)[0], wanted[0])
    np.testing.assert_allclose(head.score(frames, wanted)[0][0], expected, atol=1e-5)

    clusters = torch.arange(30)[None] % 4
    head = ClusterHead(8, 6, 4, temperature=0.1)
    chances = softmax(cosine_similarity(head(frames)[0], head.vectors).astype(float) / 0.1, axis=1)
    losses, figures = head.score(frames, clusters[..., None].float())
    assert losses.mean() == pytest.approx(log_loss(clusters[0], chances), rel=1e-4)
    assert figures["accuracy"][0].tolist() == (chances.argmax(1) == clusters[0].numpy()).tolist()

    expected = entropy(softmax(wanted[0], axis=1), softmax(frames[0, :, :6], axis=1), axis=1)
    np.testing.assert_allclose(divergences(frames[..., :6], wanted)[0], expected, atol=1e-5)


def test_cepstra_are_liftered_cosines_of_log_mel_levels_with_their_slopes():
    wave = noise(1)
    filters = mel_filter_bank(257, 23, 20, 8000, 16000, mel_scale="htk")
    levels = spectrogram(wave, np.hanning(401)[:-1], 400, 160, 512, 2.0, False, mel_filters=filters, log_mel="log")
    expected = dct(levels.T, norm="ortho")[:, :13] * (1 + 11 * np.sin(np.pi * np.arange(13) / 22))
    ours = Cepstra(torch.device("cpu"))(torch.from_numpy(wave)[None])[0]
    np.testing.assert_allclose(ours[:, :13], expected[::2], atol=1e-2)
    np.testing.assert_allclose(ours[10, 13:26], np.polyfit(range(5), expected[18:23], 1)[0], atol=1e-2)


@pytest.mark.parametrize("teachers_hop", [160, 320, 640])
def test_stored_rows_stay_with_their_audio_through_crops_and_changes_of_speed(tmp_path, teachers_hop):
    """Each sample, and each of the teacher's rows, holds its own time."""
    soundfile.write(tmp_path / "ramp.wav", np.arange(32000) / 32000, 16000, subtype="FLOAT")
    times = (np.arange(32000 // teachers_hop)[:, None] + 0.5) * teachers_hop / 32000
    settings = {"normalise": "auto", "masking": SpanMask(0.5, 2), "speed_change": 0.3, "min_duration": 0.1}
    examples = Examples(settings | {"model": new_convnet(8, 1)})
    examples.store = SimpleNamespace(hop=teachers_hop, targets_for=lambda clip, reduce: times)
    examples.targets = None
    clip = auricle.Clip(str(tmp_path / "ramp.wav"))
    drawn = [examples(clip, auricle.Draw(np.random.default_rng(seed), 1.8, True)) for seed in range(12)]
    for example in drawn:
        real = example["is_real"]
        heard = example["sig"][160::320][: len(real)]
        np.testing.assert_allclose(example["targets"][real, 0], heard[real], atol=(teachers_hop / 2 + 5) / 32000)
    assert any(not each["is_real"].all() for each in drawn) and any(each["sig"][0] > 0.05 for each in drawn)
