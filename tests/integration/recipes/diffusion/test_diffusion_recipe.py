import csv
import runpy

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file

import auricle
from auricle.data import Manifest
from auricle.export import save_export
from diffusion.bits import standard_error
from diffusion.model import KIND, Diffusion, load_export
from support import DIFFUSION, SAMPLES, results, rows, start, write_audio
from support.processes import Injection, Started, die_at_once, last_weights, read_metrics
from support.small_encoders import save_small

SMALL = ["--channels=8", "--depth=0", "--batch_size=8", "--micro_batch_size=8", "--logged_samples=1", "--bound_draws=1"]
SMALL += ["--test_ode_examples=2", "--ode_tolerance=1e-2", "--logged_samples_tolerance=0.1", "--warmup_steps=5"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("diffusion")
    options = [
        f"--data_folder={SAMPLES}/valid",
        "--mel_bands=8",
        "--patch_frames=8",
        "--hop_samples=128",
        "--patch_overlap=0",
        "--test_share=0.1",
        "--tensorboard",
    ]
    start(DIFFUSION, run, *SMALL, *options, "--max_steps=80", "--log_every=40", "--lr=0.02").finish()
    return run


def test_it_learns_and_exports_the_average(run):
    scores, weights = results(run)["test"], last_weights(run)
    assert scores["variational_bpd"] == pytest.approx(
        sum(scores[f"{n}_bpd"] for n in ("reconstruction", "prior", "diffusion"))
    )
    assert (
        scores["ode_bpd"] < 8
        and scores["ode_evaluations"] > 6
        and scores["variational_examples"] == len(rows(run / "manifests/test.csv"))
        and scores["ode_examples"] == 2
    )
    exported = load_file(run / "export/model.safetensors")["unet.first.weight"]
    assert torch.equal(exported, weights["average.model.unet.first.weight"]) and not torch.equal(
        exported, weights["model.unet.first.weight"]
    )
    assert "data:image/png;base64," in (run / "report.html").read_text()
    assert b"\x89PNG" in next(run.glob("tensorboard/*")).read_bytes()


def test_each_example_has_its_bits_and_each_mean_its_error(run):
    scores, table = results(run)["test"], pd.read_csv(run / "bits_test.csv")
    variational, both = table.dropna(subset="variational_bpd"), table.dropna(subset=["variational_bpd", "ode_bpd"])
    assert len(variational) == scores["variational_examples"] and table.ode_bpd.count() == scores["ode_examples"]
    assert [variational.variational_bpd.mean(), table.ode_bpd.mean()] == pytest.approx(
        [scores["variational_bpd"], scores["ode_bpd"]], abs=1e-4
    )
    assert scores["ode_gap_bpd"] == pytest.approx((both.ode_bpd - both.variational_bpd).mean(), abs=1e-4)
    by_recording = standard_error(variational.variational_bpd, variational.file)
    assert scores["variational_bpd_error"] == pytest.approx(by_recording, abs=1e-4)


def sample(run, folder, *options, **how):
    sizes = ["--count=5", "--batch_size=2", "--tolerance=0.1", "--num_threads=1"]
    return Started([DIFFUSION / "sample.py", run, *sizes, f"--output_folder={folder}", *options], **how)


def assert_shows_as_real(picture, example):
    """The first cell of the right half of a grid of 8 x 8 patches in three columns, each 17 times enlarged."""
    pixels = np.asarray(Image.open(picture))[..., 0]
    assert np.array_equal(pixels[24:, -510:][17:153:17, 17:153:17], example[0])


@pytest.fixture(scope="module")
def unbroken(run, tmp_path_factory):
    sample(run, folder := tmp_path_factory.mktemp("samples")).finish()
    return folder


def test_any_number_of_samples_beside_real_examples(run, unbroken):
    samples = np.load(unbroken / "samples.npz")["samples"]
    assert (samples.shape, samples.dtype, len(np.unique(samples, axis=0))) == ((5, 8, 8, 1), np.uint8, 5)
    assert soundfile.info(unbroken / "sample_00004.wav").samplerate == 8000
    real, valid = np.load(run / "real_examples.npy"), Manifest(run / "manifests/valid.csv", str(SAMPLES / "valid"))
    data = load_export(str(run)).data
    assert any(np.array_equal(real[0], data.read(valid[row])) for row in range(len(valid)))
    assert_shows_as_real(unbroken / "samples.png", real[0])


def test_a_kill_two_ranks_and_shards_change_no_sample(run, unbroken, tmp_path):
    sample(run, tmp_path, prepare=Injection("auricle.inference.Progress.doing", [2], die_at_once)).killed()
    real = str(write_audio(tmp_path / "real.wav"))
    sample(run, tmp_path, "--shard_size=3", f"--real={real}", ranks=2).finish(says="Carrying on: 2 of the 5")
    shards = [np.load(tmp_path / f"samples-0000{number}-of-00002.npz")["samples"] for number in range(2)]
    assert len(shards[0]) == 3 and np.array_equal(np.concatenate(shards), np.load(unbroken / "samples.npz")["samples"])
    assert np.array_equal(*(soundfile.read(folder / "sample_00003.wav")[0] for folder in (tmp_path, unbroken)))
    assert_shows_as_real(tmp_path / "samples.png", load_export(str(run)).data.read(auricle.Clip(real)))
    assert not list(tmp_path.glob(".unfinished*"))


def test_another_seed_does_not_carry_on_and_no_file_of_a_persons_is_replaced(run, tmp_path):
    sample(run, tmp_path, prepare=Injection("auricle.inference.Progress.doing", [2], die_at_once)).killed()
    assert "Carrying on" not in sample(run, tmp_path, "--count=2", "--seed=2").finish().output
    (tmp_path / "samples-00000-of-00001.npz").write_text("mine")
    sample(run, tmp_path, "--shard_size=9").finish(2, "--overwrite")


def test_a_files_score_does_not_depend_on_the_others(run, tmp_path):
    def scores(*files, status=0):
        Started([DIFFUSION / "score.py", run, *files, f"--output={tmp_path}/s.csv", "--draws=2"]).finish(status)
        with open(tmp_path / "s.csv", encoding="utf-8-sig", newline="") as file:
            return {
                str((tmp_path / row["file"]).resolve()): float(row["bits_per_dimension"])
                for row in csv.DictReader(file)
            }

    speech, noise = str(SAMPLES / "test/synthetic_000.opus"), str(write_audio(tmp_path / "a,b.wav", 0.05))
    together = scores(noise, speech, tmp_path / "gone.wav", status=2)
    assert list(together) == [noise, speech] and together[noise] > together[speech] == scores(speech)[speech]


def test_each_image_of_an_array_has_its_score(tmp_path, monkeypatch, capsys):
    unet = {"channels": 2, "depth": 0, "cycles": [], "fade": False, "fold": 1, "overview_width": 0}
    config = {"shape": [1, 8, 8], "spectrograms": None, "schedule": "vp", "prediction": "velocity", "unet": unet}
    save_export(tmp_path, KIND, Diffusion(config).state_dict(), config, "")
    np.savez(tmp_path / "=a.npz", x=np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["score.py", ".", "=a.npz", "--draws=2", "--batch_size=4", "--device=cpu"])
    runpy.run_path(str(DIFFUSION / "score.py"))["main"]()
    (file,), examples = pd.read_csv("scores.csv").itertuples(), pd.read_csv("scores_examples.csv")
    bits = examples.bits_per_dimension
    assert examples.values[:, :3].tolist() == [["'=a.npz", "x", row] for row in range(6)]
    assert [file.bits_per_dimension, file.standard_error] == pytest.approx([bits.mean(), bits.sem()], abs=1e-4)
    assert file.highest_at == bits.argmax() and f"error of {file.standard_error:.4f}" in capsys.readouterr().out


def test_oddness_finds_a_steady_hiss_that_takes_fewer_bits_than_speech(run, tmp_path):
    speech, ordinary = sorted((SAMPLES / "test").glob("*.opus"))[:2], sorted((SAMPLES / "valid").glob("*.opus"))[:14]
    soundfile.write(hiss := tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.003, 4000), 8000, "FLOAT")
    command = [DIFFUSION / "score.py", run, *speech, hiss, f"--output={tmp_path}/s.csv", "--draws=8", "--num_threads=1"]
    Started([*command, "--oddness=bits", "--ordinary", *ordinary]).finish()
    files, examples = pd.read_csv(tmp_path / "s.csv"), pd.read_csv(tmp_path / "s_examples.csv")
    assert files.file[0] == hiss.name and files.bits_per_dimension.argmin() == 0
    assert files.oddness[0] == pytest.approx(examples.oddness[examples.file == hiss.name].mean(), abs=1e-4)


@pytest.mark.slow
def test_by_default_the_oddness_of_audio_is_that_of_its_neighbours(run, tmp_path):
    speech, ordinary = sorted((SAMPLES / "test").glob("*.opus"))[:2], sorted((SAMPLES / "valid").glob("*.opus"))[:14]
    soundfile.write(tone := tmp_path / "tone.wav", 0.3 * np.sin(np.arange(8000)), 8000)
    shared = [f"--encoder={save_small('whisper', tmp_path / 'encoder')}", f"--frames_folder={tmp_path}/frames"]
    shared += ["--ordinary", *ordinary]
    for files in (speech, [tone]):  # the table keeps the first command's files, and ranks them anew
        Started([DIFFUSION / "score.py", run, *files, f"--output={tmp_path}/s.csv", "--draws=1", *shared]).finish()
    Started([DIFFUSION / "odd.py", *speech, tone, f"--output={tmp_path}/odd.html", *shared]).finish()
    files, examples, windows = (pd.read_csv(tmp_path / name) for name in ("s.csv", "s_examples.csv", "odd.csv"))
    expected = windows.groupby("file").oddness.mean()
    assert files.file[0] == tone.name and files.oddness.tolist() == pytest.approx(expected[files.file].values, abs=1e-3)
    assert set(examples.oddness[examples.file == tone.name]) == {files.oddness[0]}


def test_second_order_fine_tuning_of_an_export(run, tmp_path):
    options = [
        f"--data_folder={SAMPLES}/valid",
        f"--init_from={run}",
        "--max_steps=2",
        "--max_eval_batches=1",
        "--test_ode_examples=0",
        "--logged_samples=0",
        "--max_duration=1.5",
        "--flip",
        "--rotate",
    ]
    start(DIFFUSION, tmp_path, *SMALL, *options, "--gradient_checkpointing", yaml="hparams/second_order.yaml").finish()
    (line,) = read_metrics(tmp_path, "train")
    bound = sum(line[f"{name}_bpd"] for name in ("reconstruction", "prior", "diffusion"))
    assert line["loss"] == pytest.approx(bound + 0.1 * line["second_order_loss"]) and line["second_order_loss"] > 0
