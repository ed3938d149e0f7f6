import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import torch
from scipy.special import expit

import auricle
from auricle import read_audio
from auricle.errors import GuardError
from auricle.export.onnx.conversion import save_checked_onnx, to_onnx
from auricle.files import Outputs
from auricle.reporting.report import write_report
from faults.training import FAULTS, Drill
from support import CLASSIFIER, REWRITE, noise, results, rows, start, train
from support.processes import Injection, Started, die, last_weights, read_metrics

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


def predict(model, *arguments, status=0, says="", **how):
    return Started([CLASSIFIER / "predict.py", model, *arguments], **how).finish(status, says)


def lite_outputs(path, wave):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()(waveform=wave[None])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for seed, split in enumerate(["train"] * 8 + ["valid", "test"] * 2 + ["valid"]):
        for label in PITCHES:
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / split / label / f"{seed}.wav", tone(label, seed), 16000)
    (folder / "kinds.csv").write_text("label,kind\n=low,deep\nmiddle,shrill\nhigh,shrill\n")
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, data):
    run = tmp_path_factory.mktemp("classifier")
    heads = (f"--taxonomy={data}/kinds.csv", "--head_weights={kind: 0.5}")
    classify(
        run, *SMALL, *heads, "--max_steps=200", "--lr=0.02", "--masks=0", "--export_fp16", "--export_int8", data=data
    ).finish()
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


def test_the_int8_export_has_int8_convolutions_and_the_same_classes(run, data):
    waves = np.stack([read_audio(path, 8000) for path in sorted(data.glob("test/*/*.wav"))])
    exact, rounded = (
        onnxruntime.InferenceSession(run / "export" / name).run(None, {"waveform": waves})
        for name in ("model.onnx", "model.int8.onnx")
    )
    assert (exact[0].argmax(1) == rounded[0].argmax(1)).all() and (exact[0] != rounded[0]).any()
    np.testing.assert_allclose(exact[-1], rounded[-1], atol=1e-4)  # the front end
    weights = onnx.load(run / "export/model.int8.onnx").graph.initializer
    assert {each.data_type for each in weights if len(each.dims) == 4} == {onnx.TensorProto.INT8}
    assert "keeps the best class in 100%" in (run / "export/README.md").read_text()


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


def test_a_correction_in_either_column_of_a_raven_table_is_trained_on(run, tmp_path):
    soundfile.write(tmp_path / "night.wav", np.concatenate([tone("high", seed) for seed in range(3)]), 16000)
    predict(run, tmp_path, "--format=raven", "--threshold=0.6", f"--output_folder={tmp_path}")
    header, first, second, third = (table := tmp_path / "night.wav.selections.txt").read_text().splitlines()
    corrected = [first.replace("high\thigh", "owl\thigh"), second.replace("high\thigh", "high\tfox"), third]
    table.write_text("\n".join([header, *corrected]))
    classify(tmp_path / "run", *SMALL, "--mode=prepare", "--raven_overlap=0", data=tmp_path).finish()
    assert [row["label"] for row in rows(tmp_path / "run/manifests/train.csv")] == ['["owl"]', '["fox"]', '["high"]']


def test_silence_and_slivers_get_no_detection_and_no_window_is_padded(run):
    model, high = auricle.load(run), tone("high", 0, 8000)

    def spans(*parts):
        found = model.classify(np.concatenate(parts), 8000, threshold=0)
        return sorted(set(zip(found.start, found.end, strict=True)))

    assert spans(np.zeros(8000), high, np.full(4000, 0.01)) == [(1, 1.5)]
    assert spans(high, high[:1]) == spans(high, high[:150]) == [(0, 0.5)]
    assert spans(high, high[:1000]) == [(0, 0.5), (0.125, 0.625)]
    assert spans(high[:5]) == []


def test_merged_events_on_the_clock_with_the_thresholds_of_validation(run, data, tmp_path):
    order = ["high", "high", "middle", "high", "middle", "middle"]
    night = tmp_path / "S4A_20240501_235959.WAV"
    soundfile.write(night, np.concatenate([tone(label, 99) for label in order]), 16000)

    def events(*options):
        predict(run, night, f"--output_folder={tmp_path}", *options)
        return [(row["Label"], row["End (s)"], row["Clock Time"]) for row in rows(tmp_path / "detections.csv")]

    assert events("--thresholds=validation", "--threshold=0", "--merge_gap=0") == [
        ("high", "1.000", "2024-05-01 23:59:59.000"),
        ("middle", "1.500", "2024-05-02 00:00:00.000"),
        ("high", "2.000", "2024-05-02 00:00:00.500"),
        ("middle", "3.000", "2024-05-02 00:00:01.000"),
    ]
    (mine := tmp_path / "mine.csv").write_text("Class;Threshold\nhigh;0,5\n")
    assert events(f"--thresholds={mine}", "--threshold=1", "--merge_gap=0.5") == [
        ("high", "2.000", "2024-05-01 23:59:59.000")
    ]
    model = auricle.load(run)
    chosen = {row["class"].lstrip("'"): float(row["threshold"]) for row in rows(run / "classes_valid.csv")[:3]}
    assert model.thresholds["label"] == pytest.approx(chosen)
    assert str(model.classify(night, thresholds=chosen, merge_gap=0).time.iloc[-1]) == "2024-05-02 00:00:01"


@pytest.mark.parametrize("kind", ["csv", "raven"])
def test_prediction_carries_on_after_a_kill(run, data, tmp_path, kind):
    def written(folder):
        return {
            path.name: path.read_bytes() for path in folder.iterdir() if not path.match(".[a0-9]*")
        }  # the ledger, and a torn file

    command = [run, data / "train/high", f"--format={kind}", f"--output_folder={tmp_path}/stopped"]
    predict(*command, status=-9, prepare=Injection("auricle.inference.Windows.detections", [6], die))
    predict(*command, says="5 of the 8 files", prepare=Injection("auricle.inference.Windows.detections", [4], die))
    predict(*command, f"--output_folder={tmp_path}/whole")
    assert written(tmp_path / "stopped") == written(tmp_path / "whole") != {}


@pytest.mark.slow
def test_an_export_is_evaluated_and_fine_tuned_on_new_data(run, data, tmp_path):
    """With none of the settings that it was trained with."""
    export = shutil.copytree(run / "export", tmp_path / "export")
    classify(tmp_path / "scored", "--mode=evaluate", f"--init_from={export}", data=data / "test").finish()
    for name in ("label_loss", "kind_loss"):
        assert results(tmp_path / "scored")["test"][name] == pytest.approx(results(run)["test"][name], rel=1e-4)

    new = tmp_path / "new"
    for theirs, ours in (("middle", "middle"), ("high", "whistle")):
        shutil.copytree(data / "train" / theirs, new / ours)
    options = (f"--init_from={export}", "--max_steps=2", "--lr=1e-5", "--batch_size=2", "--export_outputs=[label]")
    classify(tmp_path / "tuned", *options, data=new).finish(says="1 classes start anew: whistle")
    before, after = last_weights(run), last_weights(tmp_path / "tuned")
    for name, row in (("model.backbone.blocks.0.weight", 0), ("model.heads.0.weight", 2)):
        assert 0 < (after[name][0] - before[name][row]).abs().max() < 1e-3
    assert auricle.load(tmp_path / "tuned").classes == {"label": ["middle", "whistle"]}

    (export / "config.json").unlink()
    classify(tmp_path / "old", f"--init_from={export}", data=new).finish(2, "Export its run again")


def test_the_report_shows_confusions_errors_and_how_little_the_scores_say(run, data, tmp_path):
    wrong = shutil.copytree(data / "test", tmp_path / "data")
    next(wrong.glob("high/*")).rename(wrong / "middle/<b>.wav")
    classify(tmp_path / "run", "--mode=evaluate", f"--init_from={run}", data=wrong).finish(says="high (1); =low (2)")
    write_report(Outputs(tmp_path / "run"), {}, "loss", "lowest")
    scores, page = results(tmp_path / "run")["test"], (tmp_path / "run/report.html").read_text()
    assert scores["label_accuracy_low"] < scores["label_accuracy"] == pytest.approx(5 / 6)
    confusions = json.loads((tmp_path / "run/tables/confusions_test.json").read_text())["rows"]
    assert [list(row.values()) for row in confusions] == [["middle", "high", 1, 1 / 3]]
    assert (
        page.count("Missed middle") == page.count("False high") == 1 and "labelled middle; middle/&lt;b&gt;.wav" in page
    )
    perfect = (run / "report.html").read_text()
    assert "1 (0.61 to 1.00)" in perfect and "The test split has under 5 recordings" in perfect


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("onnx2tf"), reason="onnx2tf is not on PATH; the recipe's README installs it")
def test_tflite_gives_the_loss_that_was_reported_and_predict_runs_it(run, data, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    classify(run, "--mode=export", "--export_tflite", "--export_fp16", data=data).finish()
    paths, labels = sorted(data.glob("test/*/*.wav")), (run / "export/labels.txt").read_text().splitlines()
    present = np.array([[path.parent.name == name for name in labels] for path in paths])
    files = [run / "export/model.tflite", run / "export/model.fp16.tflite"]
    for file, tolerance in zip(files, (1e-3, 2e-2), strict=True):
        logits = np.concatenate([lite_outputs(file, read_audio(path, 8000))["label_logits"] for path in paths])
        loss = np.logaddexp(0, np.where(present, -logits, logits)).mean()
        assert loss == pytest.approx(results(run)["test"]["label_loss"], rel=tolerance)
    assert files[1].stat().st_size < files[0].stat().st_size - 4000
    predict(files[1], data / "test/high", "--threshold=0.5", f"--output_folder={tmp_path}")
    assert [row["Label"] for row in rows(tmp_path / "detections.csv")] == ["high", "high"]


@pytest.mark.slow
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


@pytest.mark.slow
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
    classify(tmp_path / "again", "--mode=evaluate", f"--init_from={run}/export", data=data).finish()
    assert results(tmp_path / "again")["test"]["loss"] == pytest.approx(results(run)["test"]["loss"], rel=1e-4)


@pytest.mark.slow
def test_the_full_size_model_trains_on_a_real_raven_table(real_data, tmp_path):
    options = ("--max_steps=2", "--batch_size=2", f"--export_tflite={bool(shutil.which('onnx2tf'))}")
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


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "ranks"), [("SIGTERM mid-accumulation", 1), ("full disk (a file size limit)", 2)])
def test_it_survives(data, tmp_path, fault, ranks):
    command = [str(CLASSIFIER / "train.py"), "hparams/tiny.yaml", f"--data_folder={data}", *SMALL]
    assert FAULTS[fault](Drill(command, tmp_path, kills=0, ranks=ranks))


@pytest.mark.slow
def test_predict_runs_a_rewrite_of_the_export(run, data, tmp_path):
    options = [f"--model={run}", f"--data_folder={data}", "--max_steps=150", "--latency_runs=1"]
    start(REWRITE, tmp_path / "rewritten", *options).finish()
    predict(tmp_path / "rewritten/export", data / "test/high", "--threshold=0.5", f"--output_folder={tmp_path}")
    assert [row["Label"] for row in rows(tmp_path / "detections.csv")] == ["high", "high"]
