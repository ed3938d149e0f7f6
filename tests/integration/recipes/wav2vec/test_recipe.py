import shutil

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file
from speechbrain.dataio.dataio import read_audio
from speechbrain.dataio.dataset import DynamicItemDataset
from transformers import AutoFeatureExtractor, AutoModel, Wav2Vec2ForPreTraining

from auricle import Clip
from auricle.data.pieces import _cut as cut
from support import SAMPLES, WAV2VEC, collapse, noise, results, rows, settings, train, write_audio
from support.processes import Injection, Started, largest_difference, read_metrics

LOGGED = "loss contrastive_loss diversity_loss accuracy perplexity masked_share temperature lr grad_norm accumulation"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("pretrained")
    train(run, "--log_every=2", "--valid_every=2").finish()
    return run


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_the_run_folder(run):
    stages = [(line["step"], line["stage"]) for line in read_metrics(run)]
    assert stages == [(2, "train"), (2, "valid"), (4, "train"), (4, "valid"), (4, "test")]
    assert {*LOGGED.split(), "audio_seconds_per_second", "data_wait_share"} <= set(read_metrics(run)[0])
    assert results(run)["valid"]["loss"] == read_metrics(run, "valid")[-1]["loss"]
    assert (run / "recipe/train.py").read_text() == (WAV2VEC / "train.py").read_text()
    assert "step 4 test" in (run / "train_log.txt").read_text()


def test_the_export_loads_in_transformers_and_gives_our_features(run, tmp_path):
    export = run / "export"
    assert not any(Wav2Vec2ForPreTraining.from_pretrained(export, output_loading_info=True)[1].values())
    model, report = AutoModel.from_pretrained(export, output_loading_info=True)
    assert not report["missing_keys"]
    short, _ = (write_audio(tmp_path / f"in/{name}", seconds) for name, seconds in (("a/1.wav", 2), ("b/1.wav", 70)))
    (tmp_path / "in/bad.wav").write_text("not audio")
    extract = [WAV2VEC / "extract_features.py", export, "--device=cpu"]
    Started([*extract, tmp_path / "in", f"--output_folder={tmp_path}/all"]).finish(2, "bad.wav is skipped")
    Started([*extract, short, f"--output_folder={tmp_path}/mean", "--mean", "--layer=1"]).finish()

    inputs = AutoFeatureExtractor.from_pretrained(export)(
        soundfile.read(short)[0], sampling_rate=16000, return_tensors="pt"
    )
    with torch.no_grad():
        expected = model(**inputs, output_hidden_states=True)
    np.testing.assert_allclose(np.load(tmp_path / "all/a/1.wav.npy"), expected.last_hidden_state[0], atol=1e-4)
    np.testing.assert_allclose(np.load(tmp_path / "mean/1.wav.npy"), expected.hidden_states[1][0].mean(0), atol=1e-4)
    assert np.load(tmp_path / "all/b/1.wav.npy").shape == (model._get_feat_extract_output_lengths(70 * 16000), 128)


@pytest.mark.slow
def test_init_from_starts_at_the_sources_weights_or_says_why_not(run, tmp_path):
    start = (f"--init_from={run}/export", "--max_steps=0")
    train(tmp_path / "same", *start, yaml="hparams/continue.yaml").finish()
    torch.testing.assert_close(weights(tmp_path / "same/export"), weights(run / "export"), atol=0, rtol=0)
    train(tmp_path / "x", *start, "--hidden_size=64").finish(2, "hidden_size is 128 there and 64 here")

    source = shutil.copytree(run / "export", tmp_path / "source")
    save_file(
        {name: w for name, w in weights(source).items() if name.startswith("wav2vec2")}, source / "model.safetensors"
    )
    train(tmp_path / "bare", f"--init_from={source}").finish(says="has no quantiser")
    save_file(
        {name: w for name, w in weights(source).items() if ".layers.1." not in name}, source / "model.safetensors"
    )
    train(tmp_path / "x", f"--init_from={source}").finish(2, "do not match its config")


@pytest.mark.slow
def test_the_probe_logs_from_step_0_and_leaves_the_weights_alone(run, tmp_path):
    train(
        tmp_path, f"--probe_folder={SAMPLES}/train", "--probe_every=2", "--probe_steps=5", "--probe_minutes=0.3"
    ).finish()
    assert [line["step"] for line in read_metrics(tmp_path, "valid") if line["probe_cer"] > 0] == [0, 2, 4]
    assert largest_difference(tmp_path, run) == 0


@pytest.mark.slow
def test_augmentation_takes_effect_and_workers_change_nothing(run, tmp_path):
    augment = "--augment=!new:speechbrain.augment.augmenter.Augmenter {min_augmentations: 1, augmentations: [!new:speechbrain.augment.time_domain.AddNoise {snr_low: 0, snr_high: 10}]}"  # noqa: E501
    for workers in (0, 2):
        train(tmp_path / str(workers), augment, f"--num_workers={workers}").finish()
    assert largest_difference(tmp_path / "0", tmp_path / "2") == 0 < largest_difference(tmp_path / "0", run)


@pytest.mark.slow
def test_collapse_stops_the_run_and_keeps_the_last_healthy_checkpoint(tmp_path):
    options = (
        "--max_steps=40",
        "--collapse_patience=6",
        "--log_every=1",
        "--checkpoint_every=1",
        "--keep_checkpoints=1",
    )
    fault = Injection("auricle.training.parallel.gradients.Gradients.apply", [4], collapse)
    output = train(tmp_path, *options, "--valid_every=1", prepare=fault).finish(3, "Codebook collapse").output
    assert "healthy checkpoint is" in output and "CKPT+00000003" in output and "diversity_weight" in output
    assert not (tmp_path / "export").exists()


@pytest.mark.parametrize("seed", range(20))
def test_cutting_keeps_every_sample(seed):
    rng = np.random.default_rng(seed)
    rate, start, length = (int(rng.choice([8000, 44100])), int(rng.integers(9999)), int(rng.integers(8000, 10**6)))
    pieces = list(cut(Clip("a", "a", "train", length / rate, start, start + length), 2.0, 0.1, 1.0))
    assert [piece.start for piece in pieces] + [start + length] == [start] + [piece.stop for piece in pieces]
    assert all(min(1.0, length / rate) <= piece.duration <= 2.0 and not piece.reason for piece in pieces)


def test_stock_speechbrain_reads_the_manifests_and_recordings_stay_on_one_side(tmp_path):
    for number in range(4):
        write_audio(tmp_path / f"data/{number}.flac", 5.5, 22050)
    soundfile.write(tmp_path / "data/nan.wav", np.append(noise(1), np.nan), 16000, "FLOAT")
    train(tmp_path / "run", "--mode=prepare", "--verify_audio=True", data=tmp_path / "data").finish(says="not finite")
    recordings = []
    for split in ("train", "valid", "test"):
        entries = DynamicItemDataset.from_csv(
            tmp_path / f"run/manifests/{split}.csv", {"data_root": str(tmp_path / "data")}
        ).data
        recordings += {entry["wav"] for entry in entries.values()}
        for entry in entries.values():
            wave = read_audio({"file": entry["wav"], "start": int(entry["start"]), "stop": int(entry["stop"])})
            assert len(wave) == round(entry["duration"] * 22050)
    assert len(recordings) == len(set(recordings)) == 4


@pytest.mark.parametrize(("yaml", "millions"), [("pretrain", 95), ("pretrain_large", 317)])
def test_the_full_size_models_have_the_papers_size(yaml, millions):
    with torch.device("meta"):
        model = settings(yaml=f"hparams/{yaml}.yaml").build("model")["model"]
    assert round(model.num_parameters() / 1e6) == millions


@pytest.mark.slow
def test_short_8_khz_clips_train(real_data, tmp_path):
    train(tmp_path, "--max_steps=6", "--sorting=ascending", data=real_data / "fsdd").finish()
    rejected = rows(tmp_path / "manifests/rejected.csv")  # two takes of a word can pass for copies
    assert len(rejected) <= 3 and all(row["reason"].startswith("held out") for row in rejected)
    assert read_metrics(tmp_path, "train")[0]["skipped_share"] == 0


@pytest.mark.slow
def test_base_takes_a_step_on_real_speech(real_data, tmp_path):
    options = ("--max_steps=1", "--crop_seconds=2", "--update_seconds=2", "--max_eval_batches=1")
    train(tmp_path, *options, yaml="hparams/pretrain.yaml", data=real_data / "librispeech").finish()
    assert results(tmp_path)["valid"]["contrastive_loss"] == pytest.approx(np.log(101), abs=0.3)
    shutil.rmtree(tmp_path / "save")  # over a gigabyte
