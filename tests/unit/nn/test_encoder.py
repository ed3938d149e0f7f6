import pytest
import torch
from transformers import Wav2Vec2Model

from auricle.encoders.wav2vec_fast import FastEncoder, count_frames
from support import small_config


@pytest.fixture(params=["group", "layer"])
def model(request):
    torch.manual_seed(0)
    return Wav2Vec2Model(small_config(request.param)).eval()


@torch.no_grad()
def test_a_padded_clip_comes_out_as_transformers_gives_it_alone(model):
    waves, lengths = torch.randn(3, 30_000) + 0.5, torch.tensor([30_000, 11_111, 900])
    batched = FastEncoder(model)(waves, lengths)
    for wave, length, frames in zip(waves, lengths, batched, strict=True):
        alone = model(wave[None, :length]).last_hidden_state[0]
        assert len(alone) == count_frames(model.config, length)
        torch.testing.assert_close(frames[: len(alone)], alone, atol=5e-5, rtol=0)


@torch.no_grad()
def test_each_layer_is_transformers_hidden_state(model):
    wave = torch.randn(1, 8000)
    output = model(wave, output_hidden_states=True)
    for layer, expected in enumerate([*output.hidden_states[:-1], output.last_hidden_state]):
        torch.testing.assert_close(FastEncoder(model)(wave, layer=layer), expected, atol=5e-5, rtol=0)


def test_gradient_checkpointing_changes_nothing_even_with_dropout(model):
    for module in model.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.2
    grads = []
    for checkpointing in (False, True):
        torch.manual_seed(1)
        model.zero_grad()
        FastEncoder(model, gradient_checkpointing=checkpointing)(torch.randn(2, 8000))[..., 0].sum().backward()
        grads.append([p.grad for p in model.parameters() if p.grad is not None])
    torch.testing.assert_close(*grads, atol=0, rtol=0)
