"""Omnilingual ASR against transformers, on a small random model."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

import auricle
from auricle.encoders import frame_counter, load_encoder
from support import CTC, SAMPLES, results, train

TOKENS = ["<s>", "<pad>", "</s>", "<unk>", " ", *"abcdefghijklmnopqrstuvwxyz"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SIZES |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("omnilingual")
    torch.manual_seed(0)
    model = transformers.OmniASRForCTC(transformers.OmniASRCTCConfig(audio_config=SIZES, vocab_size=len(TOKENS)))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    transformers.OmniASRFeatureExtractor().save_pretrained(folder)
    ids = {token: number for number, token in enumerate(TOKENS)}
    Tokenizer(models.BPE(ids, [], unk_token="<unk>")).save(str(folder / "tokenizer.json"))
    return str(folder)


@torch.no_grad()
def test_its_logits_are_transformers_and_its_blank_is_not_its_padding(source):
    wave = auricle.read_audio(SAMPLES / "valid/synthetic_000.opus", 16000)
    inputs = transformers.OmniASRFeatureExtractor()(wave, sampling_rate=16000).input_values
    expected = transformers.OmniASRForCTC.from_pretrained(source)(inputs).logits
    encoder = load_encoder(source, ctc_head=True)
    assert encoder.untested == []
    assert encoder.head(encoder(inputs[:, 0])) == pytest.approx(expected, abs=1e-4)
    assert frame_counter(source)(len(wave)) == expected.shape[1]
    assert load_encoder(source)(inputs[:, 0]).equal(encoder(inputs[:, 0]))

    path = torch.unique_consecutive(encoder.head(encoder(torch.from_numpy(encoder.prepare(wave))[None]))[0].argmax(-1))
    text = " ".join("".join(TOKENS[token] for token in path if token != 0).split())
    assert auricle.load(source).transcribe(wave, 16000).text == text


@pytest.mark.slow
def test_it_is_tuned_with_its_own_head_and_exported_as_wav2vec(source, tmp_path):
    train(tmp_path, f"--init_from={source}", recipe=CTC).finish(says="Keeping the CTC head")
    exported = transformers.Wav2Vec2ForCTC.from_pretrained(tmp_path / "export")
    assert (exported.config.pad_token_id, results(tmp_path)["step"]) == (0, 4)
    assert auricle.load(tmp_path).vocabulary.tokens == auricle.load(source).vocabulary.tokens
