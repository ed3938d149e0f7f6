import pickle

import pytest
import torch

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
