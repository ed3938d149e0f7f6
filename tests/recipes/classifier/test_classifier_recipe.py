import json
import shutil

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from scipy.special import expit

from auricle import read_audio
from auricle.errors import GuardError
from auricle.export.onnx import save_checked_onnx, to_onnx
from drill_faults import FAULTS, Drill
from drill_processes import Started, last_weights, read_metrics
from support import CLASSIFIER, REWRITE, noise, results, rows, start, train

PITCHES = {"=low": 300, "middle": 1200, "high": 3000}
SMALL = ["--sample_rate=8000", "--window_seconds=0.5", "--hop_samples=200", "--frame_samples=256", "--mel_bands=16"]
SMALL += ["--cnn_channels=[8, 32]", "--batch_size=8", "--micro_batch_size=4"]


def tone(label, seed, rate=16000):
    pitch = PITCHES[label] * np.random.default_rng(seed).uniform(0.9, 1.1)
    return 0.3 * np.sin(2 * np.pi * pitch * np.arange(rate // 2) / rate) + 0.05 * noise(0.5, rate, seed)


def classify(run, *options, data, yaml="hparams/tiny.yaml"):
    machine = ["--num_threads=1", "--precision=fp32", "--device=cpu"]
    return Started(
        [CLASSIFIER / "train.py", yaml, f"--output_folder={run}", f"--data_folder={data}", *machine, *options]
    )


def predict(model, *arguments, status=0, says=""):
    return Started([CLASSIFIER / "predict.py", model, *arguments]).finish(status, says)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for seed, split in enumerate(["train"] * 8 + ["valid", "test"] * 2):
        for label in PITCHES:
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / split / label / f"{seed}.wav", tone(label, seed), 16000)
    (folder / "kinds.csv").write_text("label,kind\n=low,deep\nmiddle,shrill\nhigh,shrill\n")
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, data):
    run = tmp_path_factory.mktemp("classifier")
    heads = (f"--taxonomy={data}/kinds.csv", "--head_weights={kind: 0.5}")
    classify(run, *SMALL, *heads, "--max_steps=200", "--lr=0.02", "--masks=0", "--export_fp16", data=data).finish()
    return run


def test_it_learns_and_the_export_gives_the_loss_that_was_reported(run, data):
    scores, facts = results(run)["test"], json.loads((run / "export/model.json").read_text())
    assert scores["label_accuracy"] == scores["kind_accuracy"] == scores["label_cmap"] == 1
    assert scores["loss"] == pytest.approx(scores["label_loss"] + 0.5 * scores["kind_loss"])
    assert [row["class"] for row in rows(run / "classes_test.csv")] == ["'=low", "high", "middle", "deep", "shrill"]
    assert (facts["step"], facts["sample_rate"]) == (200, 8000)

    paths = sorted(data.glob("test/*/*.wav"))
    present = np.array([[path.parent.name == name for name in facts["classes"]["label"]] for path in paths])
    for name, tolerance in (("model.onnx", 1e-3), ("model.fp16.onnx", 2e-2)):
        session = onnxruntime.InferenceSession(run / "export" / name)
        logits, *others = session.run(None, {"waveform": np.stack([read_audio(path, 8000) for path in paths])})
        assert [each.shape for each in others] == [(6, 2), (6, 32), (6, 20, 16)]
        assert np.logaddexp(0, np.where(present, -logits, logits)).mean() == pytest.approx(
            scores["label_loss"], rel=tolerance
        )
    assert str(CLASSIFIER).encode() not in (run / "export/model.onnx").read_bytes()


def test_detections_in_every_format_and_raven_reads_back(run, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    order = ["high", "=low", "middle"] * 4
    soundfile.write("=night.flac", np.concatenate([tone(label, 99, 44100) for label in order]), 44100)
    (tmp_path / "bad.wav").write_text("not audio")
    predict(run, "=night.flac", "bad.wav", "--threshold=0.6", status=2, says="bad.wav is skipped")
    found = [list(row.values()) for row in rows("detections/detections.csv")]
    assert [(float(row[0]), row[2].lstrip("'")) for row in found] == [(at / 2, name) for at, name in enumerate(order)]
    assert (found[1][2], found[1][4]) == ("'=low", "'=night.flac")

    for kind in ("raven", "audacity", "embeddings"):
        overlap = ["--overlap=0.25"] * (kind == "embeddings")
        predict(run / "export", "=night.flac", f"--format={kind}", "--threshold=0.6", *overlap)
    labels = (tmp_path / "detections/=night.flac.labels.txt").read_text().splitlines()
    assert [line.split("\t") for line in labels] == [row[:4] for row in found]
    weights = last_weights(run)
    embeddings = np.load("detections/=night.flac.npy")
    confidences = expit(embeddings @ weights["model.heads.0.weight"].numpy().T + weights["model.heads.0.bias"].numpy())
    assert len(embeddings) == 23
    assert confidences[::2].max(1) == pytest.approx([float(row[3]) for row in found], abs=5e-3)

    classify("again", *SMALL, "--mode=prepare", "--raven_overlap=0", data="detections").finish()
    assert [json.loads(row["label"]) for row in rows("again/manifests/train.csv")] == [[name] for name in order]
    predict(run, "=night.flac", "--format=raven", "--threshold=1", "--output_folder=none")
    assert (tmp_path / "none/=night.flac.selections.txt").read_text().count("\tnocall\tnocall\t") == 1


def test_chosen_outputs_a_fixed_batch_and_named_sets(run, data, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    classify(run, "--mode=export", "--scaling=pcen", data=data).finish(2, "scaling: log -> pcen")
    classify(run, "--mode=export", "--export_outputs=[knd]", data=data).finish(2, "Choose from label, kind")
    classify(run, "--mode=export", "--export_outputs=[kind]", "--export_batch_size=3", data=data).finish()
    session = onnxruntime.InferenceSession(run / "export/model.onnx")
    assert [(output.name, output.shape) for output in session.get_outputs()] == [("kind_logits", [3, 2])]
    predict(run, data / "test/high", "--head=kind", "--threshold=0.5", f"--output_folder={tmp_path}")
    assert [row["Label"] for row in rows(tmp_path / "detections.csv")] == ["shrill"] * 2
    predict(run, data / "test/high", status=2, says="has no 'label_logits'")

    sets = "--datasets=[{name: Near, folder: valid, split: test}, {name: far, folder: test, split: test}]"
    classify(run, "--mode=evaluate", sets, data=data).finish()
    scores = results(next(run.glob("evaluations/*")))["test"]
    assert scores["near/label_accuracy"] == scores["far/kind_roc_auc"] == 1
    assert scores["far/label_loss"] == pytest.approx(results(run)["test"]["label_loss"], rel=1e-4)


def test_a_wav2vec_backbone_stays_frozen_or_is_tuned(data, tmp_path):
    train(tmp_path / "pre").finish()
    source = last_weights(tmp_path / "pre")["model.wav2vec2.encoder.layers.0.attention.q_proj.weight"]
    options = (f"--init_from={tmp_path}/pre/export", "--max_steps=2", "--batch_size=4", "--window_seconds=0.5")
    for frozen in (True, False):
        run = tmp_path / str(frozen)
        classify(run, *options, f"--freeze_wav2vec={frozen}", data=data, yaml="hparams/wav2vec.yaml").finish()
        assert (
            torch.equal(last_weights(run)["model.backbone.model.encoder.layers.0.attention.q_proj.weight"], source)
            == frozen
        )


def test_the_full_size_model_trains_on_a_real_raven_table(real_data, tmp_path):
    options = ("--max_steps=2", "--batch_size=2")
    classify(tmp_path, *options, data=real_data / "birds", yaml="hparams/classifier.yaml").finish()
    assert len(json.loads((tmp_path / "export/model.json").read_text())["classes"]["label"]) == 4
    assert 0 < read_metrics(tmp_path, "train")[0]["loss"] < 2
    outputs = onnxruntime.InferenceSession(tmp_path / "export/model.onnx").get_outputs()
    assert [output.shape[1:] for output in outputs] == [[4], [1280], [500, 128]]


def test_an_export_that_differs_is_refused(tmp_path):
    example = torch.ones(2, 3)
    model = to_onnx(torch.nn.Tanh().eval(), example, "x", ["y"], free_batch=True)
    with pytest.raises(GuardError, match=r"differs from PyTorch's by 0\.002"):
        save_checked_onnx(model, tmp_path / "m.onnx", example, {"y": example.tanh() + 2e-3}, 1e-3)


@pytest.mark.parametrize(("fault", "ranks"), [("SIGTERM mid-accumulation", 1), ("full disk (a file size limit)", 2)])
def test_it_survives(data, tmp_path, fault, ranks):
    command = [str(CLASSIFIER / "train.py"), "hparams/tiny.yaml", f"--data_folder={data}", *SMALL]
    assert FAULTS[fault](Drill(command, tmp_path, kills=0, ranks=ranks))


def test_predict_runs_a_rewrite_of_the_export(run, data, tmp_path):
    options = [f"--model={run}", f"--data_folder={data}", "--max_steps=150", "--latency_runs=1"]
    start(REWRITE, tmp_path / "rewritten", *options).finish()
    predict(tmp_path / "rewritten/export", data / "test/high", "--threshold=0.5", f"--output_folder={tmp_path}")
    assert [row["Label"] for row in rows(tmp_path / "detections.csv")] == ["high", "high"]
