import base64
import io
import json
import shutil

import jiwer
import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

import auricle
from audio_llm import midi
from audio_llm.network.build import describe, load_export
from auricle.export import fetch_model
from auricle.text import TextRules
from auricle.training import TrainedOnly
from support import AUDIO_LLM, noise, piano_piece, refuse, results, settings, speech_table
from support.processes import Started, largest_difference, read_metrics
from support.small_encoders import save_small

SMALL = {"encoder": "mel", "encoder_source": None, "mel_channels": 16, "mel_layers": 1, "hidden_size": 32}
SMALL |= {"num_heads": 2, "frame_stack": 5, "audio_dropout": 0, "max_shift_seconds": 0, "max_answer_tokens": 9}
SMALL |= {"update_seconds": 4, "micro_batch_seconds": 4, "tokenizer": "characters", "cache_encoder": False}
SMALL |= {"num_threads": 1, "num_workers": 0, "precision": "fp32", "device": "cpu"}
BRIEF = {"max_steps": 2, "train_sample_size": 0, "validate_at_start": False, "shuffled_control": False}
BRIEF |= {"valid_sample_size": 1, "max_eval_batches": 1}
LEARNS = {"max_steps": 100, "lr": 0.01, "train_sample_size": 4}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def train(run, data, yaml="hparams/tiny.yaml", **options):
    return auricle.train("audio_llm", yaml, output_folder=run, data_folder=data, **SMALL | options).folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("tones"), ["audio,task,question,answer,split"]
    for seed, split in enumerate(["train"] * 3 + ["valid"] * 4 + ["test"] * 2):
        for pitch, hertz in (("low", 300), ("high", 3000)):
            for level, gain in (("soft", 0.02), ("<b>loud", 0.8)):
                name, tone = f"{pitch} {level} {seed}.wav", np.sin(2 * np.pi * hertz * np.arange(4000) / 16000)
                soundfile.write(folder / name, gain * (tone + 0.1 * noise(0.25, seed=seed)), 16000)
                lines += [f"{name},pitch,Pitch?,{pitch},{split}", f"{name},level,How loud? | Level?,{level},{split}"]
    (folder / "metadata.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, data):
    return train(tmp_path_factory.mktemp("run"), data, **LEARNS)


def test_it_answers_by_the_question_and_the_control_does_not(run, data):
    test, (first, last) = results(run)["test"], read_metrics(run, "valid")
    assert test["pitch/accuracy"] == test["level/accuracy"] == last["train_accuracy"] == 1
    assert first["step"] == first["accuracy"] == 0 and test["commonest_share"] == test["commonest_accuracy"] == 0.5
    train(run, data, **LEARNS, mode="evaluate", shuffle_audio=True)
    assert results(next(run.glob("evaluations/*")))["test"]["accuracy"] == test["shuffled_accuracy"] < 0.8


def test_the_report_plays_each_example_beside_its_answer(run):
    page = (run / "report.html").read_text()
    assert "<strong>Learning" in page and "are better with the true audio" in page and "Against guessing" in page
    assert "<dd>&lt;b&gt;loud</dd>" in page and "<b>" not in page and page.count("<audio") == 24
    for card in json.loads((run / "sounds/answers_test.json").read_text())["cards"]:
        wave, rate = soundfile.read(io.BytesIO(base64.b64decode(card["sound"])))
        is_high = np.abs(np.fft.rfft(wave, rate)).argmax() > 1000
        assert card["title"] != "Pitch?" or dict(card["texts"])["Answer"] == ("high" if is_high else "low")


def test_a_model_that_hears_only_silence_is_said_to_ignore_the_audio(tmp_path, data):
    shutil.copy(data / "metadata.csv", tmp_path)
    for path in data.glob("*.wav"):
        soundfile.write(tmp_path / path.name, np.zeros(1600), 16000)
    run = train(tmp_path / "run", tmp_path, **BRIEF | {"shuffled_control": True, "valid_sample_size": None})
    assert "<strong>Ignores the audio" in (run / "report.html").read_text()


def test_python_and_the_command_give_the_same_answers(run, data):
    model, clip = auricle.load(run, device="cpu"), data / "high soft 8.wav"
    answers = model.ask(data, "Level?", beam_size=3)
    assert len(answers) == 36 and all(answer.text == answer.file.split()[-2] for answer in answers)
    printed = Started([AUDIO_LLM / "ask.py", run, data, "Level?", "--beam_size=3"]).finish().output.splitlines()
    assert printed == [f"{answer.file}\t0\t{answer}" for answer in answers]
    wave, rate = soundfile.read(clip)
    assert [each.text for each in model.ask([clip, clip, wave], "Pitch?", rate)] == ["high"] * 3
    assert [part[:2] for part in model.ask(np.tile(wave, 48), sample_rate=rate).parts] == [(0, 6), (6, 12)]
    for wrong, message in (
        (lambda: model.ask(clip, beam_size=2, temperature=1), "either sampled or searched"),
        (lambda: model.ask(wave, rate), "must be text"),
        (lambda: model.ask(data / "gone.wav"), "gone.wav"),
    ):
        with pytest.raises(auricle.InputError, match=message):
            wrong()


def test_beams_give_the_final_scores_and_are_the_exports_default(tmp_path, data):
    def answers():
        return [json.loads(line) for line in (tmp_path / "answers_test.jsonl").read_text().splitlines()]

    options = BRIEF | {"max_steps": 6, "lr": 0.02}  # half-trained, so that the likeliest first letter can mislead
    train(tmp_path, data, **options)
    greedy = answers()
    model = auricle.load(train(tmp_path, data, **options, beam_size=4), device="cpu")
    searched, plain = next(pair for pair in zip(answers(), greedy, strict=True) if pair[0] != pair[1])
    asked = data / searched["id"].partition("#")[0], searched["question"]
    assert model.ask(*asked).text.split() == searched["answer"].split()
    assert model.ask(*asked, beam_size=1).text.split() == plain["answer"].split()


@pytest.mark.slow
def test_a_full_cache_gives_the_weights_of_an_empty_one(tmp_path, data):
    options = BRIEF | {"freeze_encoder": True, "cache_encoder": True, "cache_folder": tmp_path / "cache"}
    train(tmp_path / "empty", data, **options)
    (vectors,) = tmp_path.glob("cache/*/vectors.f16")
    filled = vectors.read_bytes()
    train(tmp_path / "full", data, **options)
    assert largest_difference(tmp_path / "empty", tmp_path / "full") == 0
    assert filled and vectors.read_bytes() == filled


def test_piano_of_any_length_becomes_a_midi_file_and_a_roll(tmp_path):
    piano_piece(tmp_path / "data/a.wav", [(n + 0.5, n + 0.75, 60, 64) for n in range(4)], seconds=4)
    (table := tmp_path / "data/list.csv").write_text("audio,midi\na.wav,a.mid\n")
    piano_piece(tmp_path / "other/c.wav", [(n + 0.5, n + 0.75, 60, 64) for n in range(4)], seconds=4)
    (tmp_path / "other/list.csv").write_text("audio,midi\nc.wav,c.mid\n")
    options = BRIEF | {
        "train_csv": tmp_path / "other/list.csv",
        "test_csv": table,
        "tokenizer": "bert_midi",
        "shuffled_control": True,
    }
    run = train(tmp_path / "run", None, "hparams/tiny_piano.yaml", **options)
    assert 0 <= results(run)["test"]["onset_f1"] < 1 and 0 <= results(run)["test"]["shuffled_onset_f1"] < 1
    page = (run / "report.html").read_text()
    assert page.count('alt="drawing"') == page.count("1 notes, in blue") == 4
    (tmp_path / "data/b.wav").write_text("not audio")
    arguments = [run, tmp_path / "data", f"--output_folder={tmp_path}", "--temperature=1"]
    Started([AUDIO_LLM / "ask.py", *arguments]).finish(2, "b.wav is skipped")
    assert all(note.onset < 4 for note in midi.read_notes(tmp_path / "a.wav.mid"))


@pytest.mark.slow
def test_a_published_decoder_is_left_out_of_checkpoints():
    built = settings(f"--decoder_source={SMOL}", "--train_decoder=frozen", recipe=AUDIO_LLM).build("model")
    model, tokens = built["model"], built["tokens"]
    checkpointed = TrainedOnly(model, model.left_to_sources(), ["its source"])
    state = checkpointed.state_dict()
    assert set(state) == {"projection.weight", "projection.bias", "frozen_digest"}
    assert tokens.decode(tokens.encode("Ünï 雨 <|im_end|>")) == "Ünï 雨 <|im_end|>"
    checkpointed.load_state_dict(state)
    with pytest.raises(ValueError, match="frozen weights"):
        checkpointed.load_state_dict(state | {"frozen_digest": state["frozen_digest"] + 1})
    assert "/" not in json.dumps(describe(model))


def save_llama(folder, run):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = json.loads((run / "export/config.json").read_text())["decoder"]
    LlamaForCausalLM(LlamaConfig(**config | {"tie_word_embeddings": True})).save_pretrained(folder)
    shutil.copy(fetch_model(str(run)) / "tokenizer.json", folder)
    return folder


@torch.no_grad()
def logits_of(export):
    model = load_export(str(export))[0].eval()
    return model(model.encoder([torch.from_numpy(noise(0.2))]), [[1, 5, 2]], [[1, 6, 7, 2]])[0]


@pytest.mark.slow
def test_a_lora_export_holds_what_was_trained_and_computes_as_the_whole_one(tmp_path, data, run):
    decoder, encoder = save_llama(tmp_path / "llama", run), save_small("hubert", tmp_path / "hubert")
    options = BRIEF | {"encoder": "wav2vec", "encoder_source": encoder, "encoder_layers": 1, "tokenizer": "auto"}
    options |= {"decoder_source": decoder, "train_decoder": "lora", "lora_rank": 2, "lr": 0.02}
    tuned = train(tmp_path / "tuned", data, **options)
    weights = load_file(tuned / "export/model.safetensors")
    assert all("lora_" in name or name.startswith("projection") for name in weights)
    assert all(weight.any() for weight in weights.values()) and len(weights) == 2 + 2 * 7 * 2
    moved = shutil.copytree(tuned / "export", tmp_path / "moved")
    expected = logits_of(moved)

    again = train(tmp_path / "again", data, **BRIEF, init_from=tuned, train_decoder="lora", lr=0)
    assert torch.allclose(logits_of(again), expected, atol=1e-5)

    save_llama(decoder, run)
    with pytest.raises(auricle.InputError, match="llama, whose weights have changed"):
        auricle.load(moved)
    shutil.rmtree(encoder)
    with pytest.raises(auricle.InputError, match=r"takes its encoder from .*hubert.*export_whole"):
        auricle.load(moved)
    assert torch.equal(logits_of(tuned), expected)  # the run has its own copies

    train(tuned, data, **options, mode="export", export_whole=True)
    shutil.rmtree(tuned / "sources")
    assert torch.allclose(logits_of(tuned), expected, atol=1e-5)


def test_gradient_checkpointing_changes_no_weight_and_asks_nothing_of_transformers(tmp_path, data, monkeypatch):
    monkeypatch.setattr("transformers.modeling_utils.PreTrainedModel.gradient_checkpointing_enable", refuse)
    train(tmp_path / "plain", data, **BRIEF)
    train(tmp_path / "recomputed", data, **BRIEF, gradient_checkpointing=True)
    assert largest_difference(tmp_path / "plain", tmp_path / "recomputed") < 1e-6


def test_answers_keep_their_letters_and_a_long_held_out_clip_is_scored(tmp_path):
    texts = ["kúl ka:ta", "कुल", "कूल", "പുറത്ത്"]
    speech_table(tmp_path / "data", [{"text": text, "split": split} for split in ("train", "test") for text in texts])
    soundfile.write(tmp_path / "data/4.wav", noise(5, seed=4), 16000)
    options = BRIEF | {"tokenizer": "auto", "clip_seconds": 2, "valid_share": 0, "max_eval_batches": None}
    run = train(tmp_path / "run", tmp_path / "data", **options | {"max_answer_tokens": 20})
    tokens = auricle.load(run).tokens
    assert [tokens.decode(tokens.encode(text)) for text in texts] == texts and results(run)["left_out"] == {}
    answers = [json.loads(line) for line in (run / "answers_test.jsonl").read_text().splitlines()]
    rules = TextRules(letters=":")
    references, said = (
        [rules(text) or text.strip() for text in side]
        for side in zip(*((each["references"][0], each["answer"]) for each in answers), strict=True)
    )
    assert sorted(references) == sorted(texts) and results(run)["test"]["cer"] == pytest.approx(
        jiwer.cer(references, said)
    )
