"""BEST-RQ's targets, loss and mixing, against SpeechBrain, SciPy and closed forms."""

import math

import numpy as np
import pytest
import scipy.fft
import torch
import torch.nn.functional as F
from speechbrain.nnet.quantisers import RandomProjectionQuantizer

import auricle
from auricle.encoders import encoder_of
from bestrq.loss import score
from bestrq.mixing import Mixing
from bestrq.model import Head
from bestrq.targets import RandomQuantiser
from support import BESTRQ, settings


def model_of(*options, yaml="tiny"):
    return settings(*options, recipe=BESTRQ, yaml=f"hparams/{yaml}.yaml").build("model")["model"]


def test_each_codebook_gives_speechbrains_codes():
    torch.manual_seed(0)
    ours, frames = RandomQuantiser(4, 2, 50, 16, None), torch.randn(200, 320)
    for book, codes in enumerate(ours(frames).argmax(-1)):
        theirs = RandomProjectionQuantizer(320, 16, 50)
        theirs.P, theirs.CB = ours.projections.chunk(2, dim=1)[book], ours.codes[book].T
        assert torch.equal(codes, theirs(frames[None])[0])


def test_cepstra_are_scipys_at_unit_variance():
    spectra = torch.randn(2, 30, 160, generator=torch.Generator().manual_seed(0))
    cepstra = scipy.fft.dct(spectra.view(2, 60, 80).numpy())[..., :5]
    expected = cepstra / np.sqrt(np.square(cepstra).mean(1, keepdims=True))
    np.testing.assert_allclose(RandomQuantiser(2, 1, 8, 4, 5).features(spectra), expected.reshape(2, 30, 10), atol=1e-4)


@pytest.mark.parametrize("softness", [0, 0.1])
def test_the_loss_is_cross_entropy_on_the_masked_frames_alone(softness):
    torch.manual_seed(0)
    head = Head(model_of("--hidden_size=12", "--num_heads=2", "--frame_stack=4"), 3, 20, 8, None)
    context, spectra = torch.randn(2, 9, 12, requires_grad=True), torch.randn(2, 9, 320)
    masked = torch.tensor([[1, 2, 7], [0, 4, 5]])
    is_masked = torch.zeros(2, 9, dtype=torch.bool).scatter(1, masked, True)
    logits, cosines = head(context[is_masked]).transpose(0, 1).flatten(0, 1), head.quantiser(spectra[is_masked])
    codes = cosines.argmax(-1)
    targets = (cosines / softness).softmax(-1).flatten(0, 1) if softness else codes.flatten()

    terms = score(head, context, spectra, masked, softness)
    torch.testing.assert_close(terms.loss, F.cross_entropy(logits, targets))
    assert terms.accuracy == (logits.argmax(-1) == codes.flatten()).float().mean()
    entropies = [torch.distributions.Categorical(each.bincount()).entropy() for each in codes]
    assert terms.perplexity == pytest.approx(sum(map(math.exp, entropies)), rel=1e-4)
    terms.loss.backward()
    assert torch.equal(context.grad.any(-1), is_masked)


@pytest.mark.parametrize(("noise", "speaker", "decibels"), [(1, 0, 10), (0, 1, -3)])
def test_an_overlay_covers_half_a_clip_at_its_level(noise, speaker, decibels):
    torch.manual_seed(0)
    waves = torch.randn(4, 20000) * torch.tensor([[1], [2], [5], [0.5]])
    added = Mixing(noise, speaker, [10, 10], [-3, -3])(waves) - waves
    assert (added != 0).float().mean(1).tolist() == pytest.approx([0.5] * 4, abs=1e-3)
    levels = 10 * torch.log10(waves.square().mean(1) / (2 * added.square().mean(1)))
    assert levels.tolist() == pytest.approx([decibels] * 4, abs=0.3)
    assert (F.cosine_similarity(added, waves.roll(1, 0)) > 0.6).tolist() == [bool(speaker)] * 4


def test_a_clip_is_never_its_own_other_speaker_and_wrong_shares_are_refused():
    wave = torch.randn(1, 100)
    assert torch.equal(Mixing(0, 1, [0, 0], [0, 0])(wave), wave)
    with pytest.raises(auricle.InputError, match="add up to more than 1"):
        Mixing(0.6, 0.6, [0, 0], [0, 0])
    with pytest.raises(auricle.InputError, match="noise_db"):
        Mixing(0.5, 0, [20, -5], [0, 0])


def test_the_spectra_of_training_are_the_feature_extractors():
    encoder = encoder_of(model_of().train())
    waves = (torch.randn(2, 8000, generator=torch.Generator().manual_seed(0)) * 0.1 + 0.3).clamp(-1, 1)
    expected = encoder.extractor(list(waves.numpy()), sampling_rate=16000, return_tensors="pt").input_features
    torch.testing.assert_close(encoder.spectra(waves), expected, atol=5e-3, rtol=0)


def test_the_full_size_model_has_about_100_million_parameters():
    sizes = settings(recipe=BESTRQ, yaml="hparams/pretrain.yaml").values()
    one_layer = model_of("--num_layers=1", yaml="pretrain").encoder.layers[0]
    assert 95e6 < sizes["num_layers"] * sum(weight.numel() for weight in one_layer.parameters()) < 105e6


@pytest.mark.parametrize(("option", "says"), [("--num_heads=7", "must divide"), ("--conv_kernel=4", "must be odd")])
def test_sizes_that_cannot_be_built_are_refused(option, says):
    with pytest.raises(auricle.InputError, match=says):
        model_of(option)
