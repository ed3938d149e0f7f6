import pickle

import numpy as np
import pytest
import torch

import auricle
from auricle.encoders import load_encoder
from support import noise
from support.small_encoders import save_small


@torch.no_grad()
def test_packed_weights_give_the_same_frames_and_leave_no_trace(tmp_path):
    encoder = load_encoder(
        save_small("w2v-bert", tmp_path, hidden_size=512, intermediate_size=512, num_hidden_layers=1)
    )
    wave = torch.from_numpy(noise(0.5))[None]
    expected = encoder.model(encoder.model_inputs(wave)).last_hidden_state
    layer = encoder.body.encoder.layers[0]
    with encoder.inferring("fp32"):
        assert "forward" in vars(layer.conv_module.pointwise_conv1)
        assert encoder(wave) == pytest.approx(expected, abs=2e-3)
        assert pickle.loads(pickle.dumps(layer.ffn1))(expected).equal(layer.ffn1(expected))
    assert not any("forward" in vars(each) for each in layer.modules())


@pytest.mark.parametrize("name", ["w2v-bert", "wav2vec2"])
def test_int8_converts_only_the_layers_in_use_and_gives_the_same_whatever_was_asked_before(tmp_path, name):
    source = save_small(name, tmp_path, hidden_size=64, intermediate_size=64, num_hidden_layers=2)
    wave = noise(0.7)
    stepwise = auricle.load(source, precision="int8")
    stepwise.embed(wave, 16000, layer=1)
    held = [sum(each.numel() for each in layer.parameters()) for layer in stepwise.encoder.body.encoder.layers]
    assert held[0] < held[1] / 2
    found = stepwise.embed(wave, 16000)
    assert np.array_equal(found, auricle.load(source, precision="int8").embed(wave, 16000))
    exact = auricle.load(source).embed(wave, 16000)
    assert 0 < np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)
