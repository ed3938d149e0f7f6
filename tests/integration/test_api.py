"""`auricle.train` and `auricle.load`, against the commands and in a real notebook kernel."""

import json
import logging
import random
import shutil
import signal
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from transformers import Wav2Vec2Model

import auricle
from auricle.commands.compare import compare
from auricle.inference.decoding import Search, decode_stream, make_decoder
from auricle.text import Vocabulary
from support import CLASSIFIER, CTC, ROOT, SAMPLES, rows
from support.processes import Started

STORED = ROOT / "tests/stored_runs/released/format-1"
CLIP = min(SAMPLES.glob("valid/*.opus"))
QUICK = {"data_folder": SAMPLES / "valid", "max_steps": 2, "max_eval_batches": 1, "num_threads": 2, "device": "cpu"}


def test_transcripts_are_the_commands_from_a_path_a_list_or_an_array(tmp_path):
    model, (wave, rate) = auricle.load(STORED / "ctc/run", device="cpu"), soundfile.read(CLIP, dtype="float32")
    Started(
        [
            CTC / "transcribe.py",
            STORED / "ctc/run",
            CLIP,
            "--format=jsonl",
            f"--output_folder={tmp_path}",
            "--num_threads=1",
        ]
    ).finish()
    printed, transcript = json.loads((tmp_path / f"{CLIP.name}.jsonl").read_text()), model.transcribe(CLIP)
    assert transcript.text == printed["text"] != ""
    assert [list(word[:3]) for word in transcript.words] == [list(word.values())[:3] for word in printed["words"]]
    assert [word.confidence for word in transcript.words] == pytest.approx(
        [w["confidence"] for w in printed["words"]], abs=2e-4
    )
    arrays = [wave, torch.from_numpy(wave), np.stack([wave, wave]), np.stack([wave, wave], axis=1).astype(float)]
    assert [each.text for each in model.transcribe([str(CLIP), CLIP, *arrays], sample_rate=rate)] == [
        transcript.text
    ] * 6


def test_confidence_is_the_probability_of_the_words_spelling():
    vocabulary = Vocabulary.of("ab")  # blank, unknown, space, a, b
    probabilities = np.array([[0.1, 0, 0, 0.6, 0.3], [0.2, 0, 0, 0.7, 0.1]], np.float32) + 1e-12
    ((word, confidence),) = decode_stream([np.log(probabilities)], make_decoder(vocabulary, Search()), vocabulary)
    assert (word.text, confidence) == ("a", pytest.approx(0.6 * 0.7 + 0.6 * 0.2 + 0.1 * 0.7))


def test_embeddings_are_transformers_and_a_long_array_equals_its_file(tmp_path):
    export, wave = STORED / "wav2vec/run/export", auricle.read_audio(CLIP, 16000)
    with torch.no_grad():
        theirs = Wav2Vec2Model.from_pretrained(export)(torch.from_numpy(auricle.data.normalise(wave))[None])
    model = auricle.load(export, window_seconds=3, context_seconds=0.5, device="cpu")
    np.testing.assert_allclose(model.embed(wave, sample_rate=16000), theirs.last_hidden_state[0], atol=1e-4)
    long = (np.tile(auricle.read_audio(CLIP, 44100), 9) * 20_000).astype(np.int16)
    soundfile.write(tmp_path / "long.wav", long, 44100)
    frames = model.embed(long, sample_rate=44100, layer=0)
    assert len(frames) == pytest.approx(50 * len(long) / 44100, abs=1.5)
    np.testing.assert_array_equal(frames, model.embed(tmp_path, layer=0)[0])


def test_detections_are_the_commands(tmp_path):
    run = STORED / "classifier/run"
    Started([CLASSIFIER / "predict.py", run, CLIP, f"--output_folder={tmp_path}", "--num_threads=1"]).finish()
    written, table = pd.read_csv(tmp_path / "detections.csv"), auricle.load(run).classify(CLIP)
    assert list(table.label) == list(written.Label) != []
    np.testing.assert_allclose(table[["start", "end", "confidence"]], written.iloc[:, [0, 1, 3]], atol=1e-3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: auricle.load(STORED / "wav2vec/run").transcribe(CLIP), "it can embed, but not transcribe"),
        (lambda: auricle.load(STORED / "ctc/run").classify(CLIP), "it can transcribe and embed, but not classify"),
        (lambda: auricle.load(STORED / "classifier/run").transcribe(CLIP), "it can classify and embed, but not"),
        (lambda: auricle.load(STORED / "audio_llm/run").embed(CLIP), "it can ask, but not embed"),
        (lambda: auricle.load(STORED / "diffusion/run"), "auricle diffusion score"),
        (lambda: auricle.load(STORED / "rewrite/run"), "onnxruntime"),
        (lambda: auricle.load(STORED / "ctc/run").embed(np.zeros(16000)), "sample_rate=44100"),
        (lambda: auricle.load(STORED / "ctc/run").embed(np.zeros(9), 16000), "too short: array 0"),
        (lambda: auricle.load(STORED / "ctc/run").transcribe([CLIP, "gone.wav"]), "missing: gone.wav"),
        (lambda: auricle.train("ctc", "hparams/tiny.yaml", learning_rate=1), "Did you mean lr"),
        (lambda: auricle.train("ctc", "hparams/tiny.yaml", optimizer=torch.optim.SGD), "!name:torch.optim.Adam"),
    ],
    ids=range(11),
)
def test_a_wrong_wish_is_an_exception_that_says_what_works(use, message):
    with pytest.raises(auricle.InputError, match=message):
        use()


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)]
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    tf32, log = torch.backends.cuda.matmul.allow_tf32, logging.getLogger("auricle")
    return handlers, generators, tf32, torch.get_num_threads(), list(log.handlers), log.propagate, list(sys.path)


@pytest.mark.slow
def test_runs_in_one_process_leave_it_as_it_was_and_compare_shows_their_real_sizes(tmp_path, capsys):
    torch.backends.cuda.matmul.allow_tf32 = True  # as importing SpeechBrain leaves it
    before, source = process_state(), STORED / "wav2vec/run"
    first = auricle.train("ctc", "hparams/tiny.yaml", output_folder=tmp_path / "a", init_from=source, **QUICK)
    copy = shutil.copytree(CTC, tmp_path / "copy")  # with the same module names, and other code
    (copy / "ctc/prepare.py").write_text((CTC / "ctc/prepare.py").read_text().replace("0 < needed", "10 < needed"))
    second = auricle.train(copy, "hparams/tiny.yaml", output_folder=tmp_path / "b", speeds=[1.0], **QUICK)
    assert process_state() == before
    assert first.results["step"] == 2 and list(first.metrics.stage) == ["train", "valid", "test"]
    assert not rows(first.folder / "manifests/rejected.csv") and rows(second.folder / "manifests/rejected.csv")
    Started([CTC / "train.py", first.folder / "hyperparams.yaml"]).finish(says="already finished")  # so it is unlocked

    capsys.readouterr()
    compare([str(first.folder), str(second.folder), f"--output={tmp_path}/both.html"])
    assert "hidden_size 32 | 128" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_in_a_real_kernel_an_interrupt_saves_and_the_same_cell_carries_on(kernel):
    call = f"auricle.train('{ROOT}/tests/support/toy_recipe', 'hparams/tiny.yaml', data_folder='{SAMPLES}/valid', "
    call += "update_seconds=2, schedule_steps=9, "
    assert kernel(f"import auricle; {call} lr='fast')")[0] == "InputError"
    assert kernel(f"{call} max_steps=100_000)", interrupt_at="step 3 train")[0] == "Interrupted"
    ending, printed = kernel(f"run = {call} max_steps=2, accept_changes=True); print('at', run.results['step'])")
    assert ending == "ok" and "Resuming from step" in printed and int(printed.split()[-1]) >= 3
    sleeper = "import time; print('sleeping', flush=True); time.sleep(60)"
    assert kernel(sleeper, interrupt_at="sleeping")[0] == "KeyboardInterrupt"
