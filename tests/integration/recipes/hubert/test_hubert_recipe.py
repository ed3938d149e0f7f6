import json
import shutil
import signal
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoFeatureExtractor, AutoModel

import auricle
from auricle.inference import OutputStore
from faults.training import UPDATE, signal_group
from support import AUDIO_LLM, CLASSIFIER, CTC, HUBERT, SAMPLES, noise, results, rows, start, write_table
from support.processes import Injection, Started, largest_difference, read_metrics
from support.small_encoders import save_small
from support.small_runs import small_options

SHORT = ["--max_steps=1", "--max_eval_batches=1", f"--data_folder={SAMPLES / 'valid'}"]
CLIP = min((SAMPLES / "valid").glob("*.opus"))


def pretrain(run, *options, **how):
    return start(HUBERT, run, *small_options("hubert", run), "--max_steps=4", *options, **how)


def from_frames(teacher):
    return [f"--teacher={teacher}", "--targets=frames", "--unmasked_weight=1", "--speed_change=0.1"]


def stored(run, width):
    """The first training clip's audio, and its rows."""
    row = rows(run / "manifests/train.csv")[0]
    clip = auricle.Clip(row["wav"].replace("$data_root", str(SAMPLES / "valid")), stop=int(row["stop"]))
    (folder,) = (run / "frames").iterdir()
    return clip.read(16000), OutputStore(folder, width).read_clip(clip)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_small("w2v-bert", tmp_path_factory.mktemp("teacher"), num_hidden_layers=8)


@pytest.fixture(scope="module")
def run(tmp_path_factory, teacher):
    run = tmp_path_factory.mktemp("hubert")
    pretrain(run, *from_frames(teacher)).finish()
    return run


def test_the_stored_frames_are_two_of_the_teachers_layers_as_transformers_gives_them(run, teacher):
    model = AutoModel.from_pretrained(teacher)
    wave, ours = stored(run, 2 * model.config.hidden_size)
    inputs = AutoFeatureExtractor.from_pretrained(teacher)(wave, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        layers = model(**inputs, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(ours, torch.cat([layers[3], layers[5]], dim=2)[0, : len(ours)], atol=1e-2)


@pytest.mark.slow
def test_a_run_carries_on_with_two_ranks_though_its_frames_are_gone(run, teacher, tmp_path):
    stop = Injection(UPDATE, [2], partial(signal_group, signal.SIGTERM))
    pretrain(tmp_path, *from_frames(teacher), prepare=stop).finish(75)
    shutil.rmtree(tmp_path / "frames")
    fitted = (tmp_path / "targets.safetensors").rename(tmp_path / "aside")
    pretrain(tmp_path, *from_frames(teacher), ranks=2).finish(None, "has lost its targets.safetensors")
    fitted.rename(tmp_path / "targets.safetensors")
    assert "Storing" not in pretrain(tmp_path, *from_frames(teacher)).finish(says="Resuming from step 2").output
    assert largest_difference(tmp_path, run) < 1e-5


@pytest.mark.slow
def test_frames_that_do_not_fit_are_made_for_each_batch_and_give_the_same_loss(teacher, tmp_path):
    """Pieces of one length are not cropped, so the teacher hears the same either way."""
    options = [*from_frames(teacher), "--speed_change=0", "--crop_seconds=0.5", "--min_duration=0.5", "--log_every=1"]
    pretrain(tmp_path / "stored", *options).finish()
    pretrain(tmp_path / "live", *options, "--max_store_gb=1e-6").finish(says="the teacher hears every batch")
    first, second = ([line["loss"] for line in read_metrics(tmp_path / name)] for name in ("stored", "live"))
    assert len(first) > 4 and first == pytest.approx(second, abs=1e-3)
    assert not any(path.stat().st_size for path in tmp_path.glob("live/frames/*/vectors.f16"))


@pytest.mark.slow
def test_the_export_feeds_the_other_recipes(run, tmp_path):
    options = [*SHORT, f"--init_from={run}"]
    start(CTC, tmp_path / "ctc", *options, "--lr=0", "--export_onnx=True", yaml="hparams/small.yaml").finish()
    tuned = load_file(tmp_path / "ctc/export/model.safetensors")
    for name, weight in load_file(run / "export/model.safetensors").items():
        assert torch.equal(tuned[f"convnet.{name}"], weight)
    wave = noise(1.3)
    encoder = auricle.load(tmp_path / "ctc").encoder
    (logits,) = onnxruntime.InferenceSession(tmp_path / "ctc/export/model.onnx").run(None, {"waveform": wave[None]})
    np.testing.assert_allclose(logits, encoder.head(encoder(torch.from_numpy(wave)[None])).detach(), atol=1e-3)

    sizes = ["--label_column=voice", "--window_seconds=1", "--batch_size=2", "--micro_batch_size=2"]
    start(CLASSIFIER, tmp_path / "sounds", *options, *sizes, yaml="hparams/wav2vec.yaml").finish()
    start(AUDIO_LLM, tmp_path / "llm", *small_options("audio_llm", tmp_path), *options, "--encoder=wav2vec").finish()
    assert len(auricle.load(tmp_path / "llm").ask(CLIP).parts) == 1


@pytest.mark.slow
def test_the_second_round_clusters_a_layer_of_the_first_and_transformers_opens_it(tmp_path):
    pretrain(tmp_path / "first", "--max_steps=1").finish()
    pretrain(tmp_path / "second", f"--teacher={tmp_path}/first", "--architecture=hubert", "--max_steps=1").finish()
    wave, ours = stored(tmp_path / "second", 48)
    first = auricle.load(tmp_path / "first", precision="fp32")
    np.testing.assert_allclose(ours, first.embed(wave, sample_rate=16000, layer=1), atol=1e-2)

    export = tmp_path / "second/export"
    model, report = AutoModel.from_pretrained(export, output_loading_info=True)
    assert type(model).__name__ == "HubertModel" and not any(report.values())
    with torch.no_grad():
        expected = model(**AutoFeatureExtractor.from_pretrained(export)(wave, sampling_rate=16000, return_tensors="pt"))
    ours = auricle.load(export, precision="fp32").embed(wave, sample_rate=16000)
    np.testing.assert_allclose(ours, expected.last_hidden_state[0], atol=1e-3)


@pytest.mark.slow
def test_a_recogniser_teaches_its_outputs_and_the_student_transcribes(teacher, tmp_path):
    head = [f"--init_from={teacher}", "--encoder_layers=4", "--head_layers=[2,4]", "--head_blocks=1", "--head_width=24"]
    start(CTC, tmp_path / "best", *SHORT, *head, "--lm_tuning_minutes=0.01", yaml="hparams/best.yaml").finish()
    run = tmp_path / "run"
    pretrain(run, *from_frames(tmp_path / "best"), "--max_steps=30", "--log_every=5").finish()

    best = auricle.load(tmp_path / "best", precision="fp32")
    tokens = len(best.vocabulary)
    wave, ours = stored(run, 2 * best.encoder.width + tokens)
    with torch.no_grad():
        expected = best.encoder.head(best.encoder(torch.from_numpy(wave)[None]))[0]
    np.testing.assert_allclose(ours[:, -tokens:], expected, atol=1e-2)
    lines = read_metrics(run, "train")
    assert lines[-1]["output_loss"] < 0.7 * lines[0]["output_loss"] and 0 < results(run)["valid"]["agreement"] <= 1

    student = auricle.load(run)
    assert student.vocabulary.tokens == best.vocabulary.tokens and isinstance(student.transcribe(CLIP).text, str)
    for name in ("spelling.json", "clip_lengths.json"):
        assert json.loads((run / "export" / name).read_text()) == json.loads(
            (tmp_path / "best/export" / name).read_text()
        )
    start(CTC, tmp_path / "ctc", *SHORT, f"--init_from={run}", yaml="hparams/small.yaml").finish(says="Keeping the CTC")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["wav2vec2", "whisper", "w2v-bert, add_adapter"])
def test_other_families_teach_a_conformer(tmp_path, family):
    teacher = save_small(family, tmp_path / "teacher")
    options = ["--architecture=conformer", "--teacher_layers=[2]", "--teacher_int8=True", "--max_steps=1"]
    pretrain(tmp_path / "run", *from_frames(teacher), *options).finish()
    assert 0.5 < results(tmp_path / "run")["valid"]["loss"] < 1.5


@pytest.mark.slow
def test_the_verdict_names_a_recogniser_from_scratch_that_is_trained_once(tmp_path):
    probe = (f"--probe_folder={SAMPLES}/train", "--probe_steps=2", "--probe_minutes=0.2")
    pretrain(tmp_path, *probe, "--max_steps=1").finish()
    pretrain(tmp_path, *probe, "--max_steps=2").finish()
    assert (tmp_path / "train_log.txt").read_text().count("Training a small recogniser from scratch") == 1
    scratch = read_metrics(tmp_path, "valid")[-1]["probe_cer_from_scratch"]
    assert f"from scratch, with the same labels, has {scratch:.3f}" in (tmp_path / "report.html").read_text()


def test_what_cannot_work_is_refused(teacher, tmp_path):
    pretrain(tmp_path / "a", "--targets=frames").finish(2, "Give --teacher")
    pretrain(tmp_path / "b", "--mask_prob=0").finish(2, "no frame counts")
    pretrain(tmp_path / "c", *from_frames(teacher), "--teacher_layers=[9]").finish(2, "has layers 0 to 8")


@pytest.mark.slow
def test_the_experiments_table_holds_its_runs_results(teacher, tmp_path):
    clips = [(SAMPLES / "valid" / row["file_name"], row["text"]) for row in rows(SAMPLES / "valid/metadata.csv")]
    for number, name in enumerate(("labels", "valid", "test")):
        write_table(tmp_path / f"{name}.csv", [("wav", "text"), *clips[3 * number : 3 * number + 3]])
    command = [HUBERT / "experiments/from_a_teacher.py", tmp_path / "labels.csv", f"--teacher={teacher}"]
    command += [f"--{name}={tmp_path / name}.csv" for name in ("labels", "valid", "test")]
    command += ["--updates=1", "--finetune_updates=1", "--scratch_updates=2", f"--folder={tmp_path}/runs"]
    table = Started(command).finish().output
    for name, folder in (("student", "tuned"), ("from scratch", "scratch")):
        scores = results(tmp_path / "runs/seed1" / folder / "run")
        assert f"| {name} | 1 | {scores['valid']['cer']:.3f} | {scores['test']['cer']:.3f} |" in table
    Started([*command, "--updates=2"]).finish(2, "Choose another --folder")
