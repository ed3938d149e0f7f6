import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers.audio_utils import mel_filter_bank, spectrogram

from auricle.encoders import encoder_of, frame_counter, load_encoder, new_convnet, untrained_model
from support import noise


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    model = new_convnet(32, 2, vocab_size=5).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return encoder_of(model)


def swelling(seconds, seed=0):
    wave = noise(seconds, seed=seed)
    return torch.from_numpy(wave * np.sin(np.linspace(0, 9, len(wave), dtype=np.float32)) ** 4)[None]


def by_hand(body, wave):
    """The same network from transformers' spectrogram and torch's plain layers."""
    filters = mel_filter_bank(257, 80, 20, 8000, 16000, mel_scale="htk")
    window = np.hanning(401)[:-1]
    bands = spectrogram(wave, window, 400, 160, 512, 2.0, center=False, mel_filters=filters, mel_floor=0.0).T
    power = bands.sum(1)
    usual = np.average(power**0.5, weights=power**0.5) ** 2
    levels = np.log(bands / usual + 1e-8)
    levels = (levels - np.average(levels, axis=0, weights=power / (power + usual / 100))) / 3
    hidden = body.projection(torch.tensor(levels[: len(levels) // 2 * 2]).float().reshape(-1, 160))
    for block in body.encoder.layers:
        gated = F.glu(block.gate(block.norms[0](hidden)))
        heard = F.conv1d(gated.T, block.depthwise.weight, block.depthwise.bias, padding="same", groups=32).T
        hidden = hidden + block.mix(F.silu(block.norms[1](heard)))
        hidden = hidden + block.narrow(F.silu(block.widen(block.norms[2](hidden))))
    return body.encoder.layer_norm(hidden)


@pytest.mark.parametrize("samples", [560, 879, 880, 16000])
def test_it_is_plain_convolutions_over_log_mel_levels(encoder, samples):
    wave = swelling(1)[:, 2000 - samples % 16000 :][:, :samples]
    expected = by_hand(encoder.body, wave[0].numpy())
    assert len(expected) == encoder.count_frames(wave.shape[1])
    torch.testing.assert_close(encoder(wave)[0], expected, atol=1e-3, rtol=0)


def test_a_clip_is_the_same_in_a_batch_at_any_gain_and_before_any_silence(encoder):
    wave = swelling(2)
    alone = encoder(wave)[0]
    batch = torch.cat([F.pad(wave, (0, 8000)), swelling(2.5, seed=1)])
    torch.testing.assert_close(encoder(batch, torch.tensor([32000, 40000]))[0, : len(alone)], alone, atol=1e-4, rtol=0)
    torch.testing.assert_close(encoder(wave / 100)[0], alone, atol=1e-3, rtol=0)
    torch.testing.assert_close(encoder(F.pad(wave, (0, 64000)))[0, :80], alone[:80], atol=0.05, rtol=0)
    assert encoder(torch.zeros(1, 8000)).isfinite().all()


def test_its_export_opens_with_and_without_the_head_and_in_int8(encoder, tmp_path):
    wave = swelling(1)
    encoder.save(tmp_path)
    with_head = load_encoder(str(tmp_path), True, attention_dropout=0.1, hidden_dropout=0.2)
    assert with_head.model.config.hidden_dropout == 0.2
    assert torch.equal(with_head.head(with_head(wave)), encoder.head(encoder(wave)))
    assert frame_counter(str(tmp_path))(16000) == 49

    plain = load_encoder(str(tmp_path))
    untrained_model(plain.model.config.to_dict()).load_state_dict(plain.model.state_dict())
    first, last = plain.layers(wave, None, [1, 2])
    assert torch.equal(first, encoder(wave, layer=1)) and torch.equal(last, encoder(wave))
    plain.use_int8()
    with torch.no_grad():
        assert 0 < (plain(wave) - last).norm() / last.norm() < 0.05
