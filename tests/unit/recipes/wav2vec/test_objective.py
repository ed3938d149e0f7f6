import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import Wav2Vec2ForPreTraining
from transformers.models.wav2vec2.modeling_wav2vec2 import _compute_mask_indices

from auricle.data import normalise
from auricle.encoders.wav2vec_fast import FastEncoder, count_frames
from support import small_config
from wav2vec import loss as wav2vec_loss
from wav2vec.loss import predict, score
from wav2vec.masking import SpanMasking

MASKING = SpanMasking(0.65, 10, 100)


def make(style, clips=3, samples=24_000, **changes):
    torch.manual_seed(0)
    model, rng = Wav2Vec2ForPreTraining(small_config(style, **changes)).train(), np.random.default_rng(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)  # or zero biases and unit gains would hide mistakes
    plans = zip(*(MASKING(count_frames(model.config, samples), rng) for _ in range(clips)), strict=True)
    return model, torch.randn(clips, samples) + 0.2, *(torch.from_numpy(np.stack(part)) for part in plans)


def our_terms(model, waves, masked, distractors, grad_scale=1.0):
    predictions = predict(FastEncoder(model.wav2vec2), waves, masked, grad_scale)
    return score(model, predictions.context, predictions.features, distractors, torch.tensor(2.0)), predictions


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("style", ["group", "layer"])
def test_loss_and_every_gradient_match_transformers(style, monkeypatch):
    model, waves, masked, distractors = make(style)
    clips, frames, rows = (len(waves), count_frames(model.config, waves.shape[1]), torch.arange(len(waves))[:, None])
    noise = -torch.empty(clips, frames, 2, 8).exponential_().log()

    def gumbel_softmax(logits, tau, hard):
        soft = ((logits + noise.view_as(logits)) / tau).softmax(-1)
        return F.one_hot(soft.argmax(-1), 8) + (soft - soft.detach())

    monkeypatch.setattr(F, "gumbel_softmax", gumbel_softmax)
    monkeypatch.setattr(wav2vec_loss, "gumbel_noise", lambda like: noise[rows, masked])
    mask = torch.zeros(clips, frames, dtype=torch.bool).scatter(1, masked, True)
    negatives = torch.zeros(clips, frames, 100, dtype=torch.long)
    negatives[rows, masked] = masked[rows[..., None], distractors] + frames * rows[..., None]

    # Per masked frame, as the optimizer sees it.
    theirs = model(waves, mask_time_indices=mask, sampled_negative_indices=negatives).loss / masked.numel()
    terms, _ = our_terms(model, waves, masked, distractors)
    ours = terms.contrastive_loss + 0.1 * terms.diversity_loss
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    expected, found = gradients(model, theirs), gradients(model, ours)
    for name in expected:
        assert (found[name] - expected[name]).norm() <= 1e-4 * expected[name].norm() + 1e-6, name


def test_the_stabilisers():
    model, *batch = make("group")
    found = []
    for scale in (1.0, 0.1):
        torch.manual_seed(1)
        terms, predictions = our_terms(model, *batch, scale)
        found.append(gradients(model, terms.contrastive_loss + 10 * predictions.feature_penalty))
    torch.testing.assert_close(predictions.feature_penalty, model.wav2vec2.feature_extractor(batch[0]).square().mean())
    for name, plain in found[0].items():
        expected = plain * (0.1 if "feature_extractor" in name else 1)
        assert (found[1][name] - expected).norm() <= 1e-4 * expected.norm() + 1e-6, name


def test_collapse_does_not_look_like_success():
    model, *batch = make("group")
    with torch.no_grad():
        model.quantizer.weight_proj.bias[[0, 8]] = 1e4
    terms, _ = our_terms(model, *batch)
    assert (terms.contrastive_loss, terms.accuracy) == (0, 0)
    assert terms.perplexity.item() == pytest.approx(2, abs=1e-3)
    assert all(
        grad.isfinite().all() for grad in gradients(model, terms.diversity_loss + terms.contrastive_loss).values()
    )


@pytest.mark.parametrize("style", ["group", "layer"])
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("wave", [np.zeros(24_000), np.ones(24_000), np.sin(np.arange(24_000) * math.tau * 50 / 16000)])
def test_silence_and_hum_give_no_nan(style, bf16, wave):
    _, _, masked, distractors = make(style, clips=1)
    model = Wav2Vec2ForPreTraining(small_config(style)).train()
    with torch.autocast("cpu", enabled=bf16):
        terms, _ = our_terms(model, torch.from_numpy(normalise(wave))[None], masked, distractors)
    grads = gradients(model, terms.contrastive_loss + terms.diversity_loss)
    assert torch.nn.utils.get_total_norm(list(grads.values())).isfinite()


@pytest.mark.parametrize("frames", [4, 5, 6, 9, 20, 41, 99, 779])
def test_masks_fit_any_clip(frames):
    rng = np.random.default_rng(frames)
    plans = [MASKING(frames, rng) for _ in range(20)]
    assert len({masked.shape for masked, _ in plans}) == 1
    for masked, distractors in plans:
        assert 2 <= len(set(masked)) == len(masked) < frames and masked.min() >= 0 and masked.max() < frames
        assert distractors.shape == (len(masked), 100) and distractors.max() < len(masked)
        assert (distractors != np.arange(len(masked))[:, None]).all()


def test_masks_look_like_the_papers():
    np.random.seed(0)
    rng, theirs = np.random.default_rng(0), _compute_mask_indices((2000, 779), 0.65, 10, min_masks=2)
    ours = np.zeros_like(theirs)
    for row in ours:
        row[MASKING(779, rng)[0]] = True
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.01)
    assert np.diff(ours).sum() == pytest.approx(np.diff(theirs).sum(), rel=0.03)  # as many stretches, so as long
