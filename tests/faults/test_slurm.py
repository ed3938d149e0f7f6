"""The SLURM template, with stand-ins for SLURM's commands."""

import pytest

from faults.slow_save import BatchJob, slow_save
from faults.training import Drill
from support import ROOT, SAMPLES


def torchrun_that_ends_as(status):
    """It notes its arguments, and after a worker has had the warning, writes that status into the last of them."""
    worker = "trap 'exit 0' USR1; echo ready; while :; do sleep 0.02; done"
    write = f"""folder="${{@: -1}}"; echo '{{"status": "{status}"}}' > "${{folder#*=}}/status.json\""""
    # An ignored signal cannot be trapped in a shell, so the worker starts as Python's would: with a handler of its own.
    return {"torchrun": f'echo "$@" > "$STAND_INS/arguments"; env --default-signal=USR1 bash -c "{worker}"; {write}'}


@pytest.mark.parametrize(
    ("status", "code", "requeued"), [("interrupted", 0, True), ("finished", 0, False), ("failed", 1, False)]
)
def test_the_warning_reaches_the_workers_and_only_an_interrupted_run_is_requeued(tmp_path, status, code, requeued):
    def attempt():
        job = BatchJob(tmp_path, ["train.py"], torchrun_that_ends_as(status), OUTPUT_FOLDER=str(tmp_path))
        return job.warn_after("ready", 30).finish(30), job.was_requeued

    assert attempt() == (code, requeued)
    assert attempt() == (1, False)  # the status is the earlier attempt's


@pytest.mark.parametrize("option", [["--output_folder={}"], ["--output_folder", "{}"]])
def test_the_users_output_folder_is_the_one_that_is_used(tmp_path, option):
    (folder := tmp_path / "my run").mkdir()
    arguments = ["train.py", *(word.format(folder) for word in option)]
    job = BatchJob(tmp_path, arguments, torchrun_that_ends_as("interrupted"), OUTPUT_FOLDER=str(tmp_path / "other"))
    assert job.warn_after("ready", 30).finish(30) == 0 and job.was_requeued
    assert (tmp_path / "arguments").read_text().count("--output_folder") == 1


@pytest.mark.slow
def test_a_save_outlasts_the_patience_of_a_real_torchrun(tmp_path, monkeypatch):
    """The drill's row takes 60 s over the usual 30."""
    monkeypatch.setenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "1")
    toy = [str(ROOT / "tests/support/toy_recipe/train.py"), "hparams/tiny.yaml", f"--data_folder={SAMPLES / 'valid'}"]
    assert "saved and requeued" in slow_save(Drill(toy, tmp_path, kills=0), seconds=3)


def test_an_output_folder_in_the_yaml_is_not_overridden(tmp_path):
    (tmp_path / "mine.yaml").write_text("output_folder: my/run  # the one to carry on\n")
    job = BatchJob(tmp_path, [tmp_path / "train.py", "mine.yaml"], {"torchrun": "exit 9"})
    assert job.finish(30) == 2 and "Give it as --output_folder" in job.output


def test_a_loader_that_dies_before_any_progress_is_not_requeued(tmp_path):
    for code in (0, 1):  # the second attempt saves the same step
        status = f'{{"status": "interrupted", "reason": "the death of a loader process", "pid": {code}}}'
        torchrun = f"cd {tmp_path}; mkdir -p save/CKPT+00000007+0{code}; echo '{status}' > status.json"
        job = BatchJob(tmp_path, ["train.py"], {"torchrun": torchrun}, OUTPUT_FOLDER=str(tmp_path))
        assert (job.finish(30), job.was_requeued) == (code, not code)
