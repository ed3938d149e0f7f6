import copy
import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import auricle
from audio_llm import midi
from audio_llm.network.build import build_decoder
from audio_llm.network.encoders import MelConvolutions, Wav2Vec, Whisper
from audio_llm.network.model import AudioLLM
from audio_llm.network.panns import Cnn14, PianoCRNN, load_checkpoint
from audio_llm.network.tokens import Tokens, whole_tokens
from audio_llm.scoring.metrics import Spell, bleu, cider, note_scores, score_answers
from support import AUDIO_LLM, noise, piano_piece, settings, small_config

WAVES = [torch.from_numpy(noise(seconds, seed=seed)) for seed, seconds in enumerate([0.31, 1.0, 0.654, 1.0])]


@pytest.fixture(scope="module")
def tokens():
    return whole_tokens(settings("--tokenizer=bert_midi", recipe=AUDIO_LLM).values())


@pytest.fixture(scope="module")
def whisper():
    return Whisper.load("openai/whisper-tiny", 0.0).eval()


@pytest.fixture(scope="module")
def cnn14():
    return Cnn14().eval()


def test_midi_tokens_follow_berts_and_no_text_becomes_one(tokens):
    assert (len(tokens), tokens.start, tokens.end, tokens.id_of("time_index=0")) == (30522 + 6391, 101, 102, 30522)
    ids = tokens.encode("Don't say [SEP] or pitch=60")
    assert ids.count(102) == 1 and max(ids) < 30522 and tokens.decode(ids).startswith("don't say")
    assert tokens.decode(tokens.encode("sea_waves at 3.5 in C# minor")) == "sea_waves at 3.5 in c# minor"


def test_characters_keep_case_and_tones_however_they_were_typed():
    tokens = Tokens.of_characters(["Wa áyεi ώ [SEP]", "e\N{COMBINING ACUTE ACCENT}"])
    assert tokens.decode(tokens.encode("é Wώ [SEP]")) == "é Wώ [SEP]" and tokens.spelling("Wá") == "Wá"
    assert tokens.encode("a\N{COMBINING ACUTE ACCENT}") == tokens.encode("á") and len(tokens.encode("[SEP]")) == 7
    assert tokens.encode("zz")[1:-1] == [tokens.unknown] * 2


def test_the_mozart_goes_to_tokens_and_back(real_data, tokens, tmp_path):
    notes = midi.read_notes(real_data / "piano/mozart_k265_var1.mid")
    back = midi.from_tokens([(0, tokens.pieces(tokens.encode(midi.to_tokens(notes, 0, 30))))])
    midi.write_notes(back, str(tmp_path / "back.mid"))
    by_seconds = midi.from_tokens((start, midi.to_tokens(notes, start, 1)) for start in range(30))
    assert len(notes) > 200 and max(note.offset for note in notes) < 25
    for found in (back, by_seconds, midi.read_notes(tmp_path / "back.mid")):
        assert note_scores([(notes, found)]) == {"onset_f1": 1.0, "note_f1": 1.0}


def test_the_pedal_holds_a_note_until_it_is_lifted_or_the_key_is_struck_again(tmp_path):
    played = [(0.1, 0.3, 60, 80), (0.6, 0.7, 60, 70), (0.0, 0.1, 50, 9), (1.2, 1.4, 62, 5), (1.5, 2.0, 64, 5)]
    notes = midi.read_notes(piano_piece(tmp_path / "a.wav", played, [(0.2, 64), (1.0, 63), (1.3, 127)]))
    assert np.allclose([note[:2] for note in notes], [(0, 0.1), (0.1, 0.6), (0.6, 1.0), (1.2, 2.0), (1.5, 2.0)])


def test_events_are_ordered_and_a_short_note_ends_after_it_begins():
    notes = [midi.Note(0.101, 0.102, 61, 9), midi.Note(-1, 0.1, 70, 9), midi.Note(0.5, 3, 60, 8)]
    assert " ".join(token.partition("=")[2] for token in midi.to_tokens(notes, 0, 1)) == (
        "note_offset 10 70 note_onset 10 61 9 note_offset 11 61 note_onset 50 60 8"
    )


def test_any_tokens_give_a_valid_midi_file(tmp_path):
    rng, pool = np.random.default_rng(0), [midi.ONSET, midi.OFFSET, "time_index=3", "time_index=9", "pitch=60"]
    notes = midi.from_tokens((n, rng.choice([*pool, "velocity=0", "cat", ""], 3000).tolist()) for n in range(9))
    midi.write_notes(notes, str(tmp_path / "a.mid"))
    assert len(midi.read_notes(tmp_path / "a.mid")) == len(notes) > 0
    assert midi.from_tokens([(2, [midi.ONSET, "time_index=5", "pitch=6", "velocity=7", midi.OFFSET])]) == [
        (2.05, 2.15, 6, 7)
    ]


@torch.no_grad()
def test_whisper_with_its_window_equals_transformers(whisper):
    from transformers import WhisperFeatureExtractor

    features = WhisperFeatureExtractor()(WAVES[1].numpy(), sampling_rate=16000, return_tensors="pt").input_features
    ours = Whisper({}, 30.0, whisper.speech)(WAVES[1:2])[0]
    assert len(ours) == 50 and torch.allclose(ours, whisper.model(features).last_hidden_state[0, :50], atol=5e-3)


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize("kind", ["whisper", "wav2vec", "mel", "cnn14", "piano_crnn"])
def test_a_clips_frames_do_not_depend_on_its_batch(kind, whisper, cnn14):
    encoder = {
        "whisper": lambda: whisper,
        "wav2vec": lambda: Wav2Vec(small_config("group").to_dict(), True),
        "mel": lambda: MelConvolutions(512, 32, 16, 3),
        "cnn14": lambda: cnn14,
        "piano_crnn": PianoCRNN,
    }[kind]().eval()
    for wave, together in zip(WAVES[:3], encoder(WAVES), strict=False):
        assert torch.allclose(encoder([wave])[0], together, atol=1e-3) and together.shape[1] == encoder.width
        assert abs(len(together) - len(wave) / encoder.sample_rate * encoder.frames_per_second) <= 1


@torch.no_grad()
def test_cnn14s_convolutions_equal_speechbrains(cnn14):
    from speechbrain.lobes.models.Cnn14 import Cnn14 as Theirs

    with torch.device("meta"):  # drawing 80 million weights takes a second
        ours, theirs = cnn14, Theirs(mel_bins=64, emb_dim=2048).eval()
    weights = {k.replace("bn", "norm"): v for k, v in ours.state_dict().items() if "fc1" not in k}
    theirs.load_state_dict(weights, assign=True)
    pooled = theirs(10 * ours.mel(WAVES[1][None])[:, None])
    assert torch.allclose(ours(WAVES[1:2])[0], ours.fc1(pooled[0]).relu(), atol=1e-5)


def test_a_checkpoint_in_the_published_layout_loads_strictly(tmp_path):
    weights = PianoCRNN().state_dict() | {"logmel_extractor.melW": torch.zeros(3)}
    content = {"model": {"note_model": weights, "pedal_model": {}}, "sampler": {"indexes": np.arange(3)}}
    torch.save(content, tmp_path / "a.pth")
    load_checkpoint(encoder := PianoCRNN(), str(tmp_path / "a.pth"))
    assert torch.equal(encoder.frame_fc.weight, weights.pop("frame_fc.weight"))
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(auricle.InputError, match=r"frame_fc\.weight"):
        load_checkpoint(encoder, str(tmp_path / "a.pth"))


@pytest.fixture(scope="module")
def model(tokens):
    torch.manual_seed(0)
    small = tokens.with_pieces(["[UNK]", "[CLS]", "[SEP]", *"abcdefgh"])
    model = AudioLLM(MelConvolutions(512, 32, 16, 2), build_decoder(small, None, 32, 2, 2, 256), 3, 1.0).eval()
    for weight in model.decoder.parameters():
        weight.data.normal_(0, 0.5)
    return model


QUESTIONS, ANSWERS = (
    [[1, 3, 2], [1, 4, 5, 6, 7, 2], [1, 2], [1, 9, 2]],
    [[1, 5, 6, 7, 8, 2], [1, 3, 2], [1, 2], [1, 4, 2]],
)


@torch.no_grad()
def test_the_loss_is_transformers_on_the_answer_alone_whatever_the_padding(model):
    frames, alone = model.encoder(WAVES), 0.0
    for clip, question, answer in zip(frames, QUESTIONS, ANSWERS, strict=True):
        (embedded,) = model._embed([clip], [question + answer])
        labels = torch.tensor([-100] * (len(embedded) - len(answer) + 1) + answer[1:])
        alone += model.decoder(inputs_embeds=embedded[None], labels=labels[None]).loss * (len(answer) - 1)
    logits, targets = model(frames, QUESTIONS, ANSWERS)
    assert len(targets) == 10 and F.cross_entropy(logits, targets, reduction="sum") == pytest.approx(float(alone), 1e-5)


@torch.no_grad()
def test_batched_answers_equal_single_ones_made_without_a_cache(model):
    model, frames = copy.deepcopy(model), model.encoder(WAVES)
    model.decoder.lm_head.weight[2] = (
        model.decoder.lm_head.weight[model.generate(frames[:1], QUESTIONS[:1], 4)[0][-1]] * 1.01
    )
    answers = model.generate(frames, QUESTIONS, 12)
    for clip, question, batched in zip(frames, QUESTIONS, answers, strict=True):
        said = []
        while len(said) < 12 and 2 not in said:
            said.append(int(model([clip], [question], [[1, *said, 0]])[0][-1].argmax()))
        assert batched == said
    assert len({len(answer) for answer in answers}) > 1


@torch.no_grad()
def test_wide_beams_find_the_answer_that_trying_all_finds(model):
    frames, others = model.encoder(WAVES), [token for token in range(11) if token != 2]
    every = [[2], *map(list, itertools.product(others, range(11)))]
    beams = model.generate(frames, QUESTIONS, 2, beam_size=11)
    for clip, question, found in zip(frames, QUESTIONS, beams, strict=True):
        logits, targets = model([clip] * len(every), [question] * len(every), [[1, *each] for each in every])
        losses = F.cross_entropy(logits, targets, reduction="none").split([len(each) for each in every])
        assert found == every[int(torch.stack([loss.mean() for loss in losses]).argmin())]
    assert beams != model.generate(frames, QUESTIONS, 2)


def test_caption_scores_equal_their_closed_forms():
    references = [["a dog barks at night", "a dog barks at night"], ["rain falls on the roof"]]
    assert cider(references, [each[0] for each in references]) == pytest.approx(10)
    shorter = math.exp(-1 / 72) * sum(math.sqrt((5 - n) / (6 - n)) for n in range(1, 5)) / 4
    assert cider(references, ["a dog barks at", "birds"]) == pytest.approx(10 * shorter / 2)
    assert bleu(references, ["a dog barks at", "rain falls on the roof"]) == pytest.approx(math.exp(1 - 10 / 9))


def test_perfect_answers_about_scattered_windows_are_perfect():
    notes = [
        midi.Note(0.5, 1.5, 60, 9),
        midi.Note(2.2, 2.9, 61, 9),
        midi.Note(2.95, 3.5, 62, 9),
        midi.Note(3.6, 4, 6, 9),
    ]
    shared = {"task": "piano", "path": "a", "references": [midi.notes_to_text(notes)]}
    records = [
        shared | {"start": at, "seconds": s, "answer": " ".join(midi.to_tokens(notes, at, s))}
        for at, s in ((0, 1), (2, 1), (3, 0.55))
    ]
    assert score_answers(records, Spell()) == {"onset_f1": 1, "note_f1": 1}


def test_each_task_gets_its_own_metric(tokens):
    rows = [
        ("tagging", "Café!", "cafe"),
        ("tagging", "C#", "c"),
        ("recognition", "I DON'T KNOW IT", "i don't no it"),
    ]
    records = [{"task": task, "references": [right], "answer": said} for task, right, said in rows]
    assert score_answers(records, Spell(tokens.spelling)) == {"accuracy": 0.5, "wer": 0.25, "cer": 2 / 15}
    right, said = (
        [midi.Note(0, 1, 60, 1), midi.Note(1, 2, 60, 1)],
        [midi.Note(0.04, 1.1, 60, 1), midi.Note(1, 3, 60, 1)],
    )
    assert note_scores([(right, [*said, midi.Note(0, 1, 61, 1)])]) == {"onset_f1": 0.8, "note_f1": 0.4}
