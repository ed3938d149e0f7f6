"""What a GPU or a cluster asks of the library, as far as a CPU can show it."""

import json
import resource
import signal
from functools import partial
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch

from auricle import InputError, devices
from auricle.data import Batching
from auricle.data.batching import Epochs
from auricle.data.plan import Cursor, busiest_load, plan_updates
from auricle.export import fetch_model
from auricle.files import Outputs
from auricle.files.dependencies import Dependencies
from auricle.systems import peak_resident_bytes
from auricle.training import Accumulation
from auricle.training.sizing import fit_to_ranks
from faults.training import UPDATE, signal_group
from support import ROOT, SAMPLES, refuse, run_out_above, scanned, set_environment, train
from support.processes import Injection, checkpoints, die

toy = partial(train, recipe=ROOT / "tests/support/toy_recipe")
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where torch sees no GPU")


@pytest.fixture
def bare_environment(monkeypatch):
    for name in (*devices._GPU_VARIABLES, "SLURM_GPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)


@needs_no_gpu
@pytest.mark.parametrize(
    ("variables", "is_refused"),
    [
        ({"SLURM_GPUS_ON_NODE": "8"}, True),
        ({"SLURM_JOB_GPUS": "0"}, True),
        ({"CUDA_VISIBLE_DEVICES": "0"}, True),
        ({"SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}, False),
        ({"NVIDIA_VISIBLE_DEVICES": "all", "SLURM_GPUS_ON_NODE": "0"}, False),
    ],
)
def test_auto_refuses_to_leave_allotted_gpus_idle(bare_environment, monkeypatch, variables, is_refused):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert devices.choose_device("cpu").type == "cpu"
    if is_refused:
        with pytest.raises(InputError, match=f"{next(iter(variables))}=.*--device=cpu"):
            devices.choose_device("auto")
    else:
        assert devices.choose_device("auto").type == "cpu"


def test_a_gpu_gets_real_fp32_and_none_of_the_cpus_allocator_settings(monkeypatch):
    tuned = []
    monkeypatch.setattr(devices, "keep_freed_memory", lambda: tuned.append(True))
    for name, stand_in in (("is_available", lambda: True), ("device_count", lambda: 1), ("set_device", lambda _: None)):
        monkeypatch.setattr(torch.cuda, name, stand_in)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = (
        True  # as SpeechBrain's import leaves them
    )
    assert devices.choose_device("auto").type == "cuda" and not tuned
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert devices.choose_device("cpu").type == "cpu" and tuned


@pytest.mark.parametrize(("is_mac", "expected"), [(False, 2048), (True, 2)])
def test_peak_memory_is_in_bytes_on_each_system(monkeypatch, is_mac, expected):
    monkeypatch.setattr("auricle.systems.IS_MAC", is_mac)
    monkeypatch.setattr(resource, "getrusage", lambda _: SimpleNamespace(ru_maxrss=2))
    assert peak_resident_bytes() == expected


class Hub:
    """A cache that another program left with no vocab.json, and a hub that may be reachable."""

    def __init__(self, folder, monkeypatch):
        self.snapshot, self.is_up, self.downloads = folder / "snapshots/abc", False, 0
        self.snapshot.mkdir(parents=True)
        (self.snapshot / "config.json").write_text(json.dumps({"architectures": ["Wav2Vec2ForCTC"]}))
        (self.snapshot / "model.safetensors").touch()
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", self.download)
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, file: str(self.snapshot / file))
        monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)  # some mirrors cannot serve it
        monkeypatch.setattr(huggingface_hub.HfApi, "model_info", self.model_info)

    def model_info(self, *_, **__):
        files = ["config.json", "model.safetensors", "vocab.json", "preprocessor_config.json", "tf_model.h5"]
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in files]) if self.is_up else refuse()

    def download(self, name, file):
        if not (self.snapshot / file).exists():
            self.downloads += 1
            (self.snapshot / file).touch()
        return self.snapshot / file


def test_a_part_of_a_model_in_the_cache_is_completed_or_refused_and_never_taken_as_whole(tmp_path, monkeypatch):
    hub = Hub(tmp_path, monkeypatch)
    with pytest.raises(InputError, match=r"only a part of some/model: it lacks vocab\.json"):
        fetch_model("some/model")
    hub.is_up = True
    assert all((fetch_model("some/model") / "vocab.json").exists() for _ in range(2)) and hub.downloads == 2
    (hub.snapshot / "vocab.json").unlink()
    assert (fetch_model("some/model") / "vocab.json").exists()


def test_a_cache_without_the_feature_extractor_is_completed_and_a_whole_one_needs_no_hub(tmp_path, monkeypatch, caplog):
    hub = Hub(tmp_path, monkeypatch)
    (hub.snapshot / "config.json").write_text(json.dumps({"conv_dim": [8]}))
    hub.is_up = True
    assert (fetch_model("some/model") / "preprocessor_config.json").exists()
    hub.is_up = False
    monkeypatch.setattr("auricle.export.hub._asked_about", set())
    assert fetch_model("some/model") == hub.snapshot and "cannot be reached" not in caplog.text


def test_a_download_says_its_size_before_it_starts_and_only_once(tmp_path, monkeypatch, caplog):
    hub = Hub(tmp_path, monkeypatch)
    hub.is_up = True
    (hub.snapshot / "model.safetensors").unlink()
    said = []

    def cached(_, file):
        return str(hub.snapshot / file) if (hub.snapshot / file).exists() else None

    def download(name, file):
        said.append(list(caplog.messages))
        return hub.download(name, file)

    sizes = {"model.safetensors": 2_322_063_736, "tf_model.h5": 10**9}
    tree = [SimpleNamespace(path="images"), *(SimpleNamespace(path=path, size=size) for path, size in sizes.items())]
    monkeypatch.setattr(huggingface_hub.HfApi, "list_repo_tree", lambda *_: tree)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with caplog.at_level("INFO", "auricle"):
        fetch_model("some/model")
        (hub.snapshot / "vocab.json").unlink()
        fetch_model("some/model")
    assert said[0] == caplog.messages == ["Downloading some/model, once: 2,322 MB."]


@pytest.mark.parametrize(("source", "can_link"), [("some/model", True), ("some/model", False), ("folder", True)])
def test_a_run_shares_the_hubs_weights_and_copies_what_a_person_may_change(tmp_path, monkeypatch, source, can_link):
    def no_links(*_):
        raise OSError("another disk")

    hub = Hub(tmp_path, monkeypatch)
    hub.is_up = True
    (blob := tmp_path / "blob").write_text("weights")
    (hub.snapshot / "model.safetensors").unlink()
    (hub.snapshot / "model.safetensors").symlink_to(blob)
    if not can_link:
        monkeypatch.setattr("os.link", no_links)
    name = str(hub.snapshot) if source == "folder" else source
    (run := tmp_path / "run").mkdir()
    with (dependencies := Dependencies(run)).in_use():
        fetch_model(name)
    kept = run / dependencies.keep(Outputs(run))[name]
    assert (kept / "model.safetensors").samefile(blob) == (can_link and source != "folder")
    assert not (kept / "config.json").samefile(hub.snapshot / "config.json")
    blob.unlink()
    assert (kept / "model.safetensors").read_text() == "weights"


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 8, 64, 512])
@pytest.mark.parametrize("corpus", ["even", "long recordings"])
def test_auto_keeps_the_busiest_rank_under_1_3_times_the_mean(ranks, corpus):
    rng = np.random.default_rng(0)
    durations = rng.uniform(2, 15.6, 30_000) if corpus == "even" else np.minimum(rng.uniform(8, 200, 30_000), 15.6)
    fit = fit_to_ranks(durations, Batching(0, equalise="crop"), Accumulation(5760), ranks, largest=128)
    epochs = Epochs(durations, Batching(fit.micro_batch_seconds, equalise="crop"), seed=7)
    updates = list(
        plan_updates(epochs, Accumulation(5760, fixed=fit.fixed_accumulation).is_complete, range(1, 11), Cursor())
    )
    assert np.mean([busiest_load(update.micro_batches, ranks) for update in updates]) < 1.3
    assert 0.85 * 5760 < fit.update_seconds < (1.45 if ranks == 512 else 1.15) * 5760
    assert ranks > 1 or (fit.micro_batch_seconds, fit.fixed_accumulation) == (128, None)


@pytest.mark.slow
def test_auto_is_chosen_at_the_first_start_and_stays_on_other_ranks(tmp_path):
    options = ["--micro_batch_seconds=auto", "--update_seconds=20", "--checkpoint_every=1"]
    toy(tmp_path, *options, ranks=2, prepare=Injection(UPDATE, [3], partial(signal_group, signal.SIGTERM))).finish(75)
    chosen = json.loads((tmp_path / "run.json").read_text())["settings"]["micro_batch_seconds"]
    assert 1 <= chosen <= 20
    output = toy(tmp_path, *options).finish(says=f"Keeping micro_batch_seconds={chosen}").output
    assert "Finding the largest" not in output


def test_auto_stays_below_a_size_that_runs_out_of_memory(tmp_path):
    options = ["--micro_batch_seconds=auto", "--update_seconds=64", "--length_buckets=1"]
    toy(tmp_path, *options, prepare=partial(run_out_above, 8)).finish()
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["micro_batch_seconds"] == 8


def test_a_scan_that_was_cut_short_reads_no_file_twice(tmp_path, monkeypatch):
    toy(tmp_path, "--mode=prepare", prepare=Injection("auricle.data.scanning._placed", [1], die)).killed()
    assert not (tmp_path / "manifests").exists()
    monkeypatch.setattr("auricle.data.scanning.inspect_audio", refuse)
    kept, _ = scanned(f"--data_folder={SAMPLES}/valid", f"--output_folder={tmp_path}")
    assert len(kept) == 30


def test_check_runs_validation_and_summarise_and_keeps_nothing_of_them(tmp_path):
    fault = Injection("auricle.training.brain.StepBrain.log_table", [1], refuse)
    train(tmp_path, "--mode=check", "--check_micro_batches=1", prepare=fault).finish(1, "no room")
    train(tmp_path, "--mode=check", "--check_micro_batches=1", "--best_metric=nope").finish(2, "best_metric must be")
    assert not (tmp_path / "tables").exists() and not checkpoints(tmp_path)


def test_the_chosen_step_is_saved_and_kept(tmp_path):
    toy(tmp_path, "--checkpoint=1", "--checkpoint_every=3", "--keep_checkpoints=1").finish(says="checkpoint of step 1")


def test_auto_is_not_misled_by_an_earlier_peak():
    cpu = torch.device("cpu")
    devices.keep_freed_memory(False)
    assert np.ones(50_000_000).sum()
    before = devices.peak_memory(cpu)
    devices.forget_peak_memory(cpu)
    assert devices.peak_memory(cpu) < before - 2e8


def test_an_extra_logger_hears_the_run_and_consent_to_a_change_is_not_stored(tmp_path):
    logger = "--extra_loggers=[!name:support.LastLoss ]"
    toy(tmp_path, logger, "--accept_changes=True", prepare=partial(set_environment, {})).finish()  # imports `support`
    assert (tmp_path / "train.txt").read_text() == (tmp_path / "valid.txt").read_text() == "4"
    assert "accept_changes: false" in (tmp_path / "hyperparams.yaml").read_text().lower()
