"""Every encoder family against transformers' own feature extractor and forward pass."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import auricle
from auricle.encoders import FastEncoder, Masks, encoder_of, frame_counter, load_encoder
from support import SAMPLES, noise
from support.small_encoders import FAST, PLAIN, save_small

SPEECH = auricle.read_audio(min((SAMPLES / "valid").glob("*.opus")), 16000)
# Odd and even counts of spectra. The noise keeps empty bands from being all rounding.
WAVES = [SPEECH[2000 : 2000 + size] + 0.01 * noise(size / 16000, seed=size) for size in (13_000, 9_210, 5_050)]


@pytest.fixture(scope="module", params=[*FAST, *PLAIN])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def source(name, tmp_path_factory):
    return save_small(name, tmp_path_factory.mktemp("source"))


def in_transformers(source, wave, is_fast):
    """The model, and its outputs for one clip."""
    model = transformers.AutoModel.from_pretrained(source)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(source)(wave, sampling_rate=16000, return_tensors="pt")
    if model.config.model_type == "whisper":
        encoder, features, frames = model.encoder, inputs.input_features, len(wave) // 320
        if is_fast:  # a Whisper that was made for clips of just this length
            encoder.config.max_source_positions = encoder.embed_positions.num_embeddings = frames
            features = features[..., : 2 * frames]
        outputs = encoder(features, output_hidden_states=True)
        return model, outputs.last_hidden_state[0, :frames], outputs.hidden_states[1][0, :frames]
    if "input_features" in inputs:
        inputs = {"input_features": inputs.input_features[:, : inputs.attention_mask.sum()]}
    outputs = model(**inputs, output_hidden_states=True)
    return model, outputs.last_hidden_state[0], outputs.hidden_states[1][0]


def in_one_batch(encoder, waves, **options):
    padded = pad_sequence([torch.from_numpy(encoder.prepare(wave)) for wave in waves], batch_first=True)
    frames = encoder(padded, torch.tensor([len(wave) for wave in waves]), **options)
    assert frames.shape[1:] == (encoder.count_frames(padded.shape[1]), encoder.width)
    return [row[: encoder.count_frames(len(wave))] for row, wave in zip(frames, waves, strict=True)]


def backward(frames):
    weights = torch.randn(frames.shape, generator=torch.Generator().manual_seed(0))
    (frames * weights).mean().backward(retain_graph=True)


def gradients(model):
    return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def test_a_padded_batch_has_the_outputs_and_gradients_of_transformers_on_single_clips(name, source):
    encoder = load_encoder(source)
    assert bool(encoder.untested) == (name in PLAIN)
    expected = {}
    for wave, ours in zip(WAVES, in_one_batch(encoder, WAVES), strict=True):
        model, theirs, _ = in_transformers(source, wave, name in FAST)
        assert len(theirs) == frame_counter(source)(len(wave))
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
        backward(ours), backward(theirs)
        expected = {key: gradient + expected.get(key, 0) for key, gradient in gradients(model).items()}
    found = gradients(encoder.model)
    assert found.keys() <= expected.keys() and len(found) > 20
    scale = max(gradient.abs().max() for gradient in expected.values())
    assert max((found.get(key, 0) - expected[key]).abs().max() for key in expected) < 1e-4 * scale


@torch.no_grad()
def test_an_inner_layer_is_transformers_hidden_state(name, source):
    encoder = load_encoder(source)
    if "add_adapter" in name:
        with pytest.raises(auricle.InputError, match="only its output"):
            in_one_batch(encoder, WAVES, layer=1)
    else:
        expected = in_transformers(source, WAVES[1], name in FAST)[2]
        torch.testing.assert_close(in_one_batch(encoder, WAVES, layer=1)[1], expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_training_hides_just_the_masks_and_recomputing_changes_nothing(source):
    encoder = load_encoder(source, attention_dropout=0.2)
    waves, lengths = torch.from_numpy(noise(1.0)).view(2, -1), torch.tensor([8000, 8000])
    frames, channels = torch.zeros(2, encoder.count_frames(8000), dtype=torch.bool), torch.zeros(2, encoder.width) > 0
    frames[0, 2:5] = True
    plain, masked = (encoder(waves, lengths, masks=masks) for masks in (None, Masks(frames, channels)))
    assert torch.equal(plain[1], masked[1]) and not torch.allclose(plain[0], masked[0], atol=0.01)

    found = []
    for encoder.gradient_checkpointing in (False, True):
        torch.manual_seed(0), np.random.seed(len(found))  # transformers' own masks would come from NumPy
        encoder.model.train().zero_grad()
        backward(encoder(waves, lengths, masks=Masks(frames, channels)))
        found.append(gradients(encoder.model))
    torch.testing.assert_close(*found)


def test_windows_give_every_frame_of_a_long_recording_once(source):
    model = auricle.load(source, device="cpu", window_seconds=1.7, context_seconds=0.3)
    for samples in (40_000, 51_321):
        frames = model.embed(noise(samples / 16000), 16000)
        assert frames.shape == (model.encoder.count_frames(samples), model.encoder.width) and np.isfinite(frames).all()


@torch.no_grad()
def test_whisper_hears_a_long_clip_in_pieces_of_30_s(tmp_path):
    encoder, wave = load_encoder(source := save_small("whisper", tmp_path)), noise(31)
    long, short = in_one_batch(encoder, [wave, WAVES[0]])
    pieces = [in_transformers(source, piece, True)[1] for piece in (wave[:480_000], wave[480_000:])]
    torch.testing.assert_close(long, torch.cat(pieces), atol=1e-4, rtol=0)
    torch.testing.assert_close(short, in_one_batch(encoder, WAVES[:1])[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("relative", ["wavlm", "hubert", "distilhubert", "data2vec", "mms", "wavlm, unknown switch"])
@torch.no_grad()
def test_fast_encoder_is_right_for_the_relatives_also_on_chosen_frames(tmp_path, relative):
    model, waves = transformers.AutoModel.from_pretrained(save_small(relative, tmp_path)), torch.randn(2, 8000)
    fast, expected, only = FastEncoder(model), model(waves).last_hidden_state, torch.tensor([[3, 9], [20, 0]])
    torch.testing.assert_close(fast(waves), expected, atol=1e-4, rtol=0)
    chosen = fast.transform(fast.project(fast.convolve(waves))[0], only=only)
    torch.testing.assert_close(chosen, expected[torch.arange(2)[:, None], only], atol=1e-4, rtol=0)


@pytest.mark.parametrize("other", ["hubert, batch norm", "wav2vec2, add_adapter", "w2v-bert"])
def test_fast_encoder_refuses_what_it_would_get_wrong(tmp_path, other):
    with pytest.raises(auricle.InputError, match="encoder_of"):
        FastEncoder(transformers.AutoModel.from_pretrained(save_small(other, tmp_path)))


def test_the_plain_path_says_so_once_and_leaves_the_config_as_it_was(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("auricle.encoders.interface.log.warning", lambda text, *words: said.append(text % words))
    encoder = load_encoder(save_small("wavlm, unknown switch", tmp_path), layerdrop=0.3)
    before = copy.deepcopy(encoder.model.config.to_dict())
    in_one_batch(encoder, WAVES, layer=1), in_one_batch(encoder, WAVES)
    assert len(said) == 1 and "a_later_switch=True" in said[0] and encoder.model.config.to_dict() == before


def test_settings_that_do_not_fit_a_family_are_refused(tmp_path):
    with pytest.raises(auricle.InputError, match="normalise"):
        encoder_of(load_encoder(save_small("whisper", tmp_path / "a")).model, normalises=True)
    with pytest.raises(auricle.InputError, match="preprocessor_config"):
        load_encoder(save_small("w2v-bert", tmp_path / "b", feature_projection_input_dim=320))


@pytest.mark.slow
@pytest.mark.parametrize("published", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
@torch.no_grad()
def test_published_models_take_the_fast_path(real_data, published):
    encoder, wave = load_encoder(published), auricle.read_audio(min(real_data.glob("mboshi/valid/*.opus")), 16000)
    expected = in_transformers(published, wave, True)[1]
    assert not encoder.untested
    assert (in_one_batch(encoder, [wave])[0] - expected).norm() < 1e-4 * expected.norm()


@torch.no_grad()
def test_int8_is_close_and_does_not_depend_on_the_batch(source):
    waves = [*WAVES, np.tile(SPEECH, 2)]
    exact = auricle.load(source, device="cpu").embed(waves, 16000)
    model = auricle.load(source, device="cpu", precision="int8", num_threads=2)
    for rounded, expected in zip(model.embed(waves, 16000), exact, strict=True):
        assert 1e-4 < np.linalg.norm(rounded - expected) / np.linalg.norm(expected) < 0.06
    alone = auricle.load(source, device="cpu", precision="int8", num_threads=1)
    assert np.array_equal(alone.embed(waves, 16000)[1], alone.embed(waves[1], 16000))
    assert torch.get_num_threads() == 1


def test_several_layers_from_one_pass_are_those_of_a_pass_for_each(source):
    encoder = load_encoder(source)
    wave = torch.from_numpy(encoder.prepare(WAVES[0]))[None]
    wanted = [encoder.depth] if getattr(encoder.model.config, "add_adapter", False) else [encoder.depth, 0, 1]
    for layer, frames in zip(wanted, encoder.layers(wave, None, wanted), strict=True):
        torch.testing.assert_close(frames, encoder(wave, None, layer))
    with pytest.raises(auricle.InputError, match="no layer 99"):
        encoder.layers(wave, None, [1, 99])


def test_threads_that_share_an_encoder_each_get_the_layers_of_their_own_clip(source):
    encoder = load_encoder(source)
    wanted = [encoder.depth] if getattr(encoder.model.config, "add_adapter", False) else [1, encoder.depth]
    waves = [torch.from_numpy(encoder.prepare(wave))[None] for wave in WAVES[:2]] * 2

    @torch.no_grad()
    def hear(wave):
        return encoder.layers(wave, None, wanted)

    with ThreadPoolExecutor(len(waves)) as pool:
        torch.testing.assert_close(list(pool.map(hear, waves)), list(map(hear, waves)))
