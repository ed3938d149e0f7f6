import csv
import gzip
from collections import Counter

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file

from diffusion_images import read_image
from diffusion_prepare import prepare
from drill_processes import Started, last_weights, read_metrics
from support import DIFFUSION, SAMPLES, results, settings, start, write_audio

SMALL = ["--channels=8", "--depth=0", "--batch_size=8", "--micro_batch_size=8", "--logged_samples=1", "--bound_draws=1"]
SMALL += ["--test_ode_examples=2", "--ode_tolerance=1e-2", "--logged_samples_tolerance=0.1", "--warmup_steps=5"]
PIXELS = np.random.default_rng(0).integers(256, size=(4, 3, 32, 32), dtype=np.uint8)


def read_back(folder, *options):
    clips = list(
        prepare(
            settings(
                f"--data_folder={folder}", "--valid_share=0", "--test_share=0", *options, recipe=DIFFUSION
            ).values()
        )
    )
    kept = [clip for clip in clips if not clip.reason]
    images = [read_image(clip, tuple(map(int, clip.labels["shape"].split("x")))) for clip in kept]
    return np.stack(images), Counter(clip.reason or clip.split for clip in clips)


def test_cifar(tmp_path):
    for name, part in (("data_batch_1.bin", PIXELS[:3]), ("test_batch.bin", PIXELS[3:])):
        (tmp_path / name).write_bytes(b"".join(b"\7" + image.tobytes() for image in part))
    (tmp_path / "data_batch_2.bin").write_bytes(b"cut off")
    images, counts = read_back(tmp_path)
    assert np.array_equal(images, PIXELS) and counts == {"train": 3, "test": 1, "damaged": 1}


def test_mnist(tmp_path):
    content = np.array([0x803, 4, 32, 32], ">u4").tobytes() + PIXELS[:, 0].tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
    images, counts = read_back(tmp_path, "--test_last=1")
    assert np.array_equal(images, PIXELS[:, :1]) and counts == {"train": 3, "test": 1}
    (tmp_path / "train-images.idx3-ubyte").write_bytes(content)
    assert read_back(tmp_path)[1] == {"train": 4, "test": 4}


def test_arrays_and_pictures(tmp_path):
    np.savez_compressed(
        tmp_path / "a.npz",
        x_train=PIXELS[:1].transpose(0, 2, 3, 1),
        x_test=PIXELS[1:2],
        y_test=[1],
        names=np.array([print]),
    )
    np.save(tmp_path / "b.npy", PIXELS[2].transpose(1, 2, 0).astype(np.int64))
    Image.fromarray(PIXELS[3].transpose(1, 2, 0)).convert("RGBA").save(tmp_path / "crash test.PNG")
    np.save(tmp_path / "floats.npy", PIXELS / 255), np.save(tmp_path / "small.npy", PIXELS[..., :8])
    np.save(tmp_path / "code.npy", np.array([print])), (tmp_path / "d.jpg").write_text("no")
    images, counts = read_back(tmp_path)
    assert np.array_equal(images, PIXELS)
    assert counts == {
        "train": 3,
        "test": 1,
        "not 8-bit images": 1,
        "another shape": 1,
        "not an array": 1,
        "not a picture": 1,
    }


def test_deep_and_transparent_pictures_keep_their_content(tmp_path):
    ink = PIXELS[0, 0]
    Image.fromarray(ink.astype(np.uint16) << 8).save(tmp_path / "a.pgm")
    Image.fromarray(np.dstack([0 * ink, 255 - ink])).save(tmp_path / "b.png")
    assert np.array_equal(read_back(tmp_path, "--grey")[0][:, 0], [ink, ink])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("diffusion")
    options = [
        f"--data_folder={SAMPLES}/valid",
        "--mel_bands=8",
        "--patch_frames=8",
        "--max_eval_batches=2",
        "--tensorboard",
    ]
    start(DIFFUSION, run, *SMALL, *options, "--max_steps=120", "--log_every=40", "--lr=0.02").finish()
    return run


def test_it_learns_and_exports_the_average(run):
    scores, weights = results(run)["test"], last_weights(run)
    assert scores["variational_bpd"] == pytest.approx(
        sum(scores[f"{n}_bpd"] for n in ("reconstruction", "prior", "diffusion"))
    )
    assert (
        scores["ode_bpd"] < 8
        and scores["ode_evaluations"] > 6
        and 8 < scores["variational_examples"] <= 16
        and scores["ode_examples"] == 2
    )
    exported = load_file(run / "export/model.safetensors")["unet.first.weight"]
    assert torch.equal(exported, weights["average.model.unet.first.weight"]) and not torch.equal(
        exported, weights["model.unet.first.weight"]
    )
    assert "data:image/png;base64," in (run / "report.html").read_text()
    assert b"\x89PNG" in next(run.glob("tensorboard/*")).read_bytes()


def test_any_number_of_samples(run, tmp_path):
    Started(
        [DIFFUSION / "sample.py", run, "--count=3", "--batch_size=2", "--tolerance=0.01", f"--output_folder={tmp_path}"]
    ).finish()
    samples = np.load(tmp_path / "samples.npz")["samples"]
    assert (samples.shape, samples.dtype, len(np.unique(samples, axis=0))) == ((3, 8, 8, 1), np.uint8, 3)
    assert (
        soundfile.info(tmp_path / "sample_00002.wav").samplerate == 8000
        and Image.open(tmp_path / "samples.png").width > 256
    )


def test_a_files_score_does_not_depend_on_the_others(run, tmp_path):
    def scores(*files, status=0):
        Started([DIFFUSION / "score.py", run, *files, f"--output={tmp_path}/s.csv", "--draws=2"]).finish(status)
        with open(tmp_path / "s.csv", encoding="utf-8-sig", newline="") as file:
            return {row["file"]: float(row["bits_per_dimension"]) for row in csv.DictReader(file)}

    speech, noise = str(SAMPLES / "test/synthetic_000.opus"), str(write_audio(tmp_path / "a,b.wav", 0.05))
    together = scores(noise, speech, tmp_path / "gone.wav", status=2)
    assert list(together) == [noise, speech] and together[noise] > together[speech] == scores(speech)[speech]


def test_second_order_fine_tuning_of_an_export(run, tmp_path):
    options = [
        f"--data_folder={SAMPLES}/valid",
        f"--init_from={run}",
        "--max_steps=2",
        "--max_eval_batches=1",
        "--flip",
        "--rotate",
    ]
    start(DIFFUSION, tmp_path, *SMALL, *options, "--gradient_checkpointing", yaml="hparams/second_order.yaml").finish()
    (line,) = read_metrics(tmp_path, "train")
    bound = sum(line[f"{name}_bpd"] for name in ("reconstruction", "prior", "diffusion"))
    assert line["loss"] == pytest.approx(bound + 0.1 * line["second_order_loss"]) and line["second_order_loss"] > 0
