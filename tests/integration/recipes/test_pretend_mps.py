"""Every recipe on a pretend Apple GPU, which refuses float64 and mixed devices. It says nothing of Apple's kernels."""

import math

import pytest
import torch

from auricle import InputError, devices
from auricle.commands.doctor import command
from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Finding
from auricle.errors import RunEnded
from auricle.nn import MelSpectrogram
from support import NAMES, ROOT, pretend_gpu, results
from support.pretend_runs import OnPretendGpu
from support.processes import read_metrics
from support.small_runs import small_options


@pytest.mark.slow
@pytest.mark.parametrize("recipe", NAMES)
def test_a_recipe_trains_and_exports(tmp_path, recipe):
    run = tmp_path / "run"
    schedule = ["--max_steps=1", "--log_every=1", "--max_eval_batches=1", "--num_threads=1", "--num_workers=0"]
    options = [*small_options(recipe, tmp_path), *schedule, "--device=mps", f"--output_folder={run}"]
    process = OnPretendGpu([ROOT / "recipes" / recipe / "train.py", "hparams/tiny.yaml", *options], kind="mps")
    (facts,) = process.finish(says="in fp32 on 1 x mps").noted("exit")
    assert list(facts["products"]) == ["torch.float32"]
    assert math.isfinite(read_metrics(run, "train")[-1]["loss"]) and math.isfinite(results(run)["test"]["loss"])


def spectra_in_float64_are_the_cpus():
    mel = MelSpectrogram(torch.hann_window(64), 32, torch.rand(33, 4), shaping=lambda frames: frames - frames.roll(1))
    waves = torch.randn(2, 400)
    expected = mel(waves)
    found = mel.to("mps")(waves.to("mps"))
    assert found.device.type == "mps" and pretend_gpu.products and torch.equal(found.cpu(), expected)
    with pytest.raises(TypeError, match="float64"):
        found.double()


@pytest.mark.slow
def test_spectra_in_float64_are_taken_on_the_cpu():
    OnPretendGpu([__file__], kind="mps").finish()


def test_auto_takes_it_only_once_the_doctor_has_passed_with_this_torch(tmp_path, monkeypatch):
    def examine(*options, failing=None):
        def run(runner, checks):
            for name in checks:
                runner.report.add(name, Finding("", "failed" if name == failing else "passed", ""))

        monkeypatch.setattr(command.Runner, "run", run)
        command.doctor([f"--output={tmp_path}/doctor.json", *options])

    with pytest.raises(InputError, match="needs a Mac"):
        devices.choose_device("mps")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "also_seed_mps", lambda: None)
    assert devices.choose_device("mps").type == "mps"
    examine("--device=cpu")
    examine("--device=mps", "--only", *CASES)
    assert devices.choose_device("auto").type == "cpu"

    examine("--device=mps")
    assert devices.choose_device("auto").type == "mps" and devices.choose_device("auto", local_rank=1).type == "cpu"
    with monkeypatch.context() as upgrade:
        upgrade.setattr(torch, "__version__", "99.0")
        assert devices.choose_device("auto").type == "cpu"
    with pytest.raises(RunEnded):
        examine("--device=mps", "--only", "ctc", failing="ctc")
    assert devices.choose_device("auto").type == "cpu"


if __name__ == "__main__":
    spectra_in_float64_are_the_cpus()
