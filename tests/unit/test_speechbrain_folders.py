"""The encoder in a SpeechBrain model folder, against SpeechBrain's own wrapper."""

import shutil

import pytest
import torch
from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

import auricle
from support import CTC, IN_PROCESS, SAMPLES, noise, small_config

YAML = """
harm: !apply:os.mkdir [{harm}]
wav2vec2_hub: {base}
wav2vec2: !new:speechbrain.lobes.models.huggingface_transformers.wav2vec2.Wav2Vec2
  source: !ref <wav2vec2_hub>
  output_norm: False
"""


@pytest.fixture
def theirs(tmp_path):
    """Its weights are no longer those of its base, which takes audio at its own level."""
    Wav2Vec2ForCTC(small_config("layer")).save_pretrained(base := tmp_path / "base")
    Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(base)
    model = Wav2Vec2(str(base), str(tmp_path / "cache")).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.02 * torch.randn_like(weight)
    (tmp_path / "model").mkdir()
    torch.save(model.state_dict(), tmp_path / "model/wav2vec2.ckpt")
    (tmp_path / "model/hyperparams.yaml").write_text(YAML.format(harm=tmp_path / "harm", base=base))
    return model


@pytest.mark.parametrize("layout", ["published", "with a stub", "with its own config", "checkpoint", "older torch"])
def test_its_frames_are_speechbrains_and_its_yaml_is_never_run(theirs, tmp_path, layout):
    folder = tmp_path / "model"
    if layout == "with a stub":
        (folder / "config.json").write_text('{"speechbrain_interface": "EncoderASR", "model_type": "wav2vec2"}')
    elif layout == "with its own config":
        for path in (tmp_path / "base").glob("*.json"):
            shutil.move(path, folder)
    elif layout == "checkpoint":
        (folder := folder / "save/CKPT+2026-01-01+00-00-00+00").mkdir(parents=True)
        shutil.move(tmp_path / "model/wav2vec2.ckpt", folder)
    elif layout == "older torch":
        weights = theirs.state_dict()
        prefix = "model.encoder.pos_conv_embed.conv."
        for number, old in enumerate(("weight_g", "weight_v")):
            weights[prefix + old] = weights.pop(f"{prefix}parametrizations.weight.original{number}")
        torch.save(weights, folder / "wav2vec2.ckpt")
    wave = 0.1 * noise(1)
    ours = torch.from_numpy(auricle.load(folder).embed(wave, sample_rate=16000))
    assert torch.allclose(ours, theirs(torch.from_numpy(wave)[None])[0], atol=1e-4)
    assert not (tmp_path / "harm").exists()


@pytest.mark.slow
def test_a_run_starts_from_it_and_then_needs_neither_it_nor_its_base(theirs, tmp_path):
    options = {"data_folder": SAMPLES / "valid", "output_folder": tmp_path / "run", "init_from": tmp_path / "model"}
    auricle.train(CTC, "hparams/tiny.yaml", **options, **IN_PROCESS, max_steps=1, lr=0, whole_minutes=0)
    for folder in ("model", "base", "run/export"):
        shutil.rmtree(tmp_path / folder)
    auricle.train(CTC, "hparams/tiny.yaml", **options, **IN_PROCESS, mode="export")
    exported = Wav2Vec2ForCTC.from_pretrained(tmp_path / "run/export").wav2vec2.state_dict()
    assert all(weight.equal(exported[name]) for name, weight in theirs.model.state_dict().items())


def test_a_folder_that_names_no_base_or_holds_code_is_refused(theirs, tmp_path):
    torch.save({"model.weight": print}, tmp_path / "model/wav2vec2.ckpt")
    with pytest.raises(auricle.InputError, match="cannot be read"):
        auricle.load(tmp_path / "model")
    (tmp_path / "model/hyperparams.yaml").write_text("sample_rate: 16000")
    with pytest.raises(auricle.InputError, match=r"Copy that model's config\.json"):
        auricle.load(tmp_path / "model")
