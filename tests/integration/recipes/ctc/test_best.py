"""best.yaml on a small random encoder, with the scores and commands around it."""

import json
import shutil
import signal
import sqlite3
from types import SimpleNamespace

import jiwer
import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from transformers import AutoModelForCTC, SeamlessM4TFeatureExtractor, Wav2Vec2BertModel

import auricle
from auricle import read_audio
from auricle.data.sources.audio_array import AudioArray
from auricle.encoders.block_head import BlockHead
from ctc.folds import make_folds, with_twice_the_labels
from ctc.objective import inconsistency
from ctc.stages import rate_in_stages
from support import CTC, MACHINE, SAMPLES, noise, results, rows, start, write_table
from support.pretend_runs import OnPretendGpu
from support.processes import Injection, Started, die, largest_difference, read_metrics
from support.small_encoders import save_small

UPDATE = "auricle.training.loop.TrainingLoop._update"
CLIPS = rows(SAMPLES / "valid/metadata.csv")
PATHS = [SAMPLES / "valid" / row["file_name"] for row in CLIPS]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    lines = [(path, row["text"], row["voice"]) for path, row in zip(PATHS, CLIPS, strict=True)]
    for split, own in (("train", lines[:12]), ("valid", lines[12:15]), ("test", lines[15:20])):
        write_table(folder / f"{split}.csv", [("wav", "text", "speaker"), *own])
    tables = [f"--{split}_csv={folder / split}.csv" for split in ("train", "valid", "test")]
    encoder = save_small("w2v-bert", folder / "encoder", num_hidden_layers=3)
    small = ["--encoder_layers=2", "--head_layers=[1,2]", "--head_blocks=1", "--head_width=48", "--lm=null"]
    small += ["--head_components=40", "--frames_precision=same", "--head_blank_bias=0"]
    return [*tables, f"--init_from={encoder}", *small, "--micro_batch_seconds=6", "--length_buckets=1"]


def best(run, *options, **how):
    return start(CTC, run, *options, yaml="hparams/best.yaml", **how)


def source_of(options):
    return next(each.partition("=")[2] for each in options if each.startswith("--init_from"))


@pytest.fixture(scope="module")
def run(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    best(folder, *options, "--steps_for_an_hour=1", "--valid_every=250", "--export_onnx").finish(says="max_steps=500")
    return folder


@pytest.mark.slow
def test_the_export_hears_audio_as_the_head_heard_stored_frames(run):
    train = read_metrics(run, "train")
    assert train[-1]["loss"] < 0.7 * train[0]["loss"]
    heard = {row["reference"]: row["hypothesis"] for row in rows(run / "errors_test.csv")}
    expected = [heard[row["text"]] for row in CLIPS[15:20]]
    written = [each.text.replace(" ", "") for each in auricle.load(run).transcribe(PATHS[15:20])]
    assert all(expected) and written == [text.replace(" ", "") for text in expected]  # pauses only add spaces
    in_int8 = [each.text for each in auricle.load(run, precision="int8").transcribe(PATHS[15:20])]
    assert jiwer.cer("".join(written), "".join(in_int8).replace(" ", "")) < 0.3
    assert len(auricle.load(run).align(PATHS[0], CLIPS[0]["text"]).words) == len(CLIPS[0]["text"].split())
    with pytest.raises(RuntimeError):  # rather than go on with a random head
        AutoModelForCTC.from_pretrained(run / "export")


@pytest.mark.slow
@torch.no_grad()
def test_the_head_reads_transformers_layers_and_onnx_agrees(run, options):
    wave = read_audio(PATHS[0], 16000)
    inputs = SeamlessM4TFeatureExtractor.from_pretrained(source_of(options))(
        wave, sampling_rate=16000, return_tensors="pt"
    )
    states = Wav2Vec2BertModel.from_pretrained(source_of(options))(**inputs, output_hidden_states=True).hidden_states
    model = auricle.load(run)
    (logits,) = [np.concatenate(list(frames.blocks)) for frames in model.logits([AudioArray(wave, 16000)])]
    expected = model.encoder.model.lm_head(torch.cat(states[1:3], dim=-1)[:, : len(logits)])
    assert logits == pytest.approx(expected[0].numpy(), abs=2e-2)
    (portable,) = onnxruntime.InferenceSession(run / "export/model.onnx").run(None, {"waveform": wave[None]})
    assert portable[0] == pytest.approx(logits, abs=2e-2)


@pytest.mark.slow
def test_a_recording_is_heard_as_its_clips_are_and_noise_is_not(run):
    model = auricle.load(run)
    waves = [read_audio(path, 16000) for path in PATHS[:8]]
    parts = [part for wave in waves for part in (wave, np.zeros(32000, "f"))]
    starts = np.cumsum([0, *map(len, parts)])[::2] / 16000
    whole = model.transcribe(np.concatenate([*parts, np.zeros(48000, "f"), noise(20) / 10]), 16000)
    reference = " ".join(row["text"] for row in CLIPS[:8])
    alone = " ".join(each.text for each in model.transcribe(waves, 16000))
    assert jiwer.cer(reference, whole.text) < jiwer.cer(reference, alone) + 0.15
    for word in whole.words:
        assert any(
            at - 0.1 <= word.start < word.end <= at + len(wave) / 16000 + 0.1
            for at, wave in zip(starts, waves, strict=False)
        )
    assert model.transcribe(noise(2), 16000).words == model.transcribe(np.zeros(10**6), 16000).words == []


@pytest.mark.slow
def test_the_whole_score_leads_and_real_recordings_are_scored_where_they_are_transcribed(run, tmp_path):
    (joined,) = rows(run / "whole_test.csv")
    assert sorted(joined["reference"].split()) == sorted(" ".join(row["text"] for row in CLIPS[15:20]).split())
    assert results(run)["test"]["cer_whole"] == pytest.approx(jiwer.cer(joined["reference"], joined["hypothesis"]))
    page = (run / "report.html").read_text()
    assert page.index("words need correcting") < page.index("On whole recordings") < page.rindex('class="card verdict')

    waves = [np.pad(read_audio(path, 16000), 16000) for path in PATHS[20:23]]
    ends = np.cumsum([len(wave) for wave in waves]) / 16000
    soundfile.write(talk := tmp_path / "talk.wav", np.concatenate(waves), 16000)
    spans = [(talk, 1, ends[0] - 1, CLIPS[20]["text"]), (talk, ends[1] + 1, ends[2] - 1, CLIPS[22]["text"])]
    write_table(tmp_path / "test.csv", [("wav", "start_time", "end_time", "text"), *spans])
    given = ["--mode=evaluate", f"--init_from={run}/export", f"--test_csv={tmp_path}/test.csv"]
    start(CTC, tmp_path / "scored", *given, yaml="hparams/finetune.yaml").finish(says="minutes of real recordings")
    words = auricle.load(run).transcribe(talk).words
    kept = [word.text for word in words if not ends[0] < word.start < ends[1]]
    assert len(kept) < len(words) and rows(tmp_path / "scored/whole_test.csv")[0]["hypothesis"] == " ".join(kept)


@pytest.mark.slow
def test_it_resumes_exactly_while_it_stores_and_while_it_tunes_the_top(options, tmp_path):
    own = [
        *options,
        "--max_steps=8",
        "--top_share=0.5",
        "--checkpoint_every=3",
        "--checkpoint=last",
        "--warmup_steps=1",
    ]
    best(tmp_path / "whole", *own).finish()
    stop = Injection("auricle.inference.store.OutputStore.append", [2], die)
    best(broken := tmp_path / "broken", *own, prepare=SavingEachClip(stop)).finish(-signal.SIGKILL)
    with sqlite3.connect(next(broken.glob("frames/*/index.sqlite"))) as index:
        assert index.execute("SELECT count(*) FROM windows").fetchone() == (1,)
    best(broken, *own, prepare=Injection(UPDATE, [8], die)).killed()
    best(broken, *own).finish(says="Resuming from step 6")
    assert largest_difference(tmp_path / "whole", broken) == 0
    assert [line["step"] for line in read_metrics(broken, "valid")] == [4, 8]

    before, after = (load_file(f"{folder}/model.safetensors") for folder in (source_of(options), broken / "export"))
    changed = {
        name.split(".")[2]
        for name in before
        if not after.get(f"wav2vec2_bert.{name}", before[name]).equal(before[name])
    }
    assert changed == {"1"}
    shared = best(tmp_path / "shared", *own, f"--frames_folder={broken}/frames", ranks=2).finish()
    assert "Storing" not in shared.output


@pytest.mark.slow
def test_on_a_gpu_it_goes_on_to_tune_the_top(options, tmp_path):
    small = ["--max_steps=5", "--num_threads=1", "--num_workers=0"]
    OnPretendGpu([CTC / "train.py", "hparams/best.yaml", f"--output_folder={tmp_path}", *options, *small]).finish()
    assert [line["step"] for line in read_metrics(tmp_path, "valid")] == [3, 5]
    assert results(tmp_path)["test"]["cer_whole"] > 0


@pytest.mark.slow
def test_a_cpu_stores_frames_in_int8_apart_from_the_others_and_near_them(options, run, tmp_path):
    best(tmp_path, *options, "--frames_precision=auto", "--max_steps=1", "--whole_minutes=0").finish()
    (exact,), (quick,) = (list(folder.glob("frames/*")) for folder in (run, tmp_path))
    theirs, ours = (np.fromfile(folder / "vectors.f16", "<f2").astype("f") for folder in (exact, quick))
    assert exact.name != quick.name and 0 < np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)


def test_the_head_reads_the_principal_components_half_whitened():
    config = SimpleNamespace(ctc_head_width=4, hidden_size=6, ctc_head_layers=[1, 2], ctc_head_blocks=0, vocab_size=3)
    config.ctc_head_components = 5
    generator = torch.Generator().manual_seed(0)
    frames = 3 + torch.randn(2000, 12, generator=generator) @ torch.randn(12, 12, generator=generator)
    (head := BlockHead(config)).standardise_by(frames)
    ours = ((frames - head.means) * head.gains @ head.axes.T).numpy()
    analysis = PCA(5).fit(scale(frames.double().numpy()))
    roots = np.sqrt(analysis.explained_variance_)
    assert np.linalg.eigvalsh(np.cov(ours.T))[::-1] == pytest.approx(roots / roots.mean(), rel=2e-3)
    within = head.axes.numpy() @ analysis.components_.T @ analysis.components_
    assert within == pytest.approx(head.axes.numpy(), abs=1e-3)


class SavingEachClip:
    def __init__(self, injection):
        self.injection = injection

    def __call__(self):
        auricle.inference.store.SECONDS_AT_RISK = -1
        self.injection()


@pytest.mark.slow
def test_a_fitted_schedule_decays_fully_and_is_that_of_a_plain_run(options, tmp_path):
    fit = [*options, "--fit_schedule=True", "--checkpoint=last", "--checkpoint_every=2"]
    best(tmp_path / "refused", *fit).finish(2, "Add --max_minutes")
    best(tmp_path / "refused", *fit, "--max_minutes=1", "--max_steps=5").finish(2, "Leave out --max_steps")
    best(
        run := tmp_path / "run",
        *fit,
        "--max_minutes=0.5",
        prepare=Injection("auricle.training.loop.TrainingLoop._save", [2], die),
    ).killed()
    steps = json.loads((run / "run.json").read_text())["schedule_steps"]
    assert steps > 4
    assert "Timing" not in best(run, *fit, "--max_minutes=60").finish(says="Resuming from step 2").output
    best(tmp_path / "plain", *options, f"--max_steps={steps}", "--checkpoint=last").finish()
    assert results(run)["step"] == steps and largest_difference(run, tmp_path / "plain") == 0


@pytest.mark.slow
def test_cross_validation_tests_each_speaker_once_with_a_model_that_never_heard_them(options, tmp_path):
    command = [
        CTC / "crossval.py",
        "hparams/best.yaml",
        *options,
        *MACHINE,
        "--max_steps=2",
        f"--output_folder={tmp_path}",
    ]
    output = Started([*command, "--folds=2", "--curve", "--final"]).finish(says="twice as many give").output
    assert output.count("Storing the model's outputs") == 1
    tested = []
    for fold in (tmp_path / "fold_1", tmp_path / "fold_2"):
        own = rows(fold / "errors_test.csv")
        heard = {row["speaker"] for split in ("train", "valid") for row in rows(fold / f"manifests/{split}.csv")}
        assert not heard & {row["speaker"] for row in own}
        tested += own
    references, hypotheses = ([row[name] for row in tested] for name in ("reference", "hypothesis"))
    scores = json.loads((tmp_path / "crossval.json").read_text())
    assert sorted(references) == sorted(row["text"] for row in CLIPS[:20])
    assert 0 < scores["cer_whole"] != scores["cer"]
    assert scores["cer_low"] <= scores["cer"] == pytest.approx(jiwer.cer(references, hypotheses))
    assert sum(len(rows(tmp_path / f"final/manifests/{split}.csv")) for split in ("train", "valid")) == 20
    shutil.rmtree(tmp_path / "frames")
    assert "Parameters" not in Started([*command, "--folds=2"]).finish().output


def test_folds_keep_groups_apart_and_are_even():
    clips = [auricle.Clip(f"{n}.wav", str(n), duration=1.0, labels={"speaker": f"s{n % 10}"}) for n in range(100)]
    folds = make_folds(clips, "speaker", 5)
    for fold in folds:
        voices = [{clip.labels["speaker"] for clip in split} for split in fold]
        assert list(map(len, voices)) == [7, 1, 2] and len(set.union(*voices)) == 10
    assert sorted(clip.id for fold in folds for clip in fold.test) == sorted(clip.id for clip in clips)
    clips[3].labels.clear()
    with pytest.raises(auricle.InputError, match=r"3\.wav"):
        make_folds(clips, "speaker", 5)
    assert with_twice_the_labels(half=0.4, whole=0.3) == pytest.approx(0.225)


def test_inconsistency_is_each_views_divergence_from_the_other():
    logits = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    valid = torch.arange(5).expand(2, 5) < 3
    first, second = (torch.distributions.Categorical(logits=view[:3]) for view in logits)
    total = inconsistency(F.log_softmax(logits, -1), valid)
    expected = torch.distributions.kl_divergence(first, second) + torch.distributions.kl_divergence(second, first)
    assert total.item() == pytest.approx(expected.sum().item())
    (gradient,) = torch.autograd.grad(total, logits)
    assert torch.allclose(gradient[0, :3], first.probs - second.probs, atol=1e-6)


def test_each_stage_decays_by_itself():
    schedule = auricle.training.LearningRateSchedule(peak=1.0, steps=8)
    assert [rate_in_stages(schedule, 4, step) for step in range(1, 9)] == [
        1,
        0.75,
        0.5,
        0.25,
        0.25,
        0.1875,
        0.125,
        0.0625,
    ]
