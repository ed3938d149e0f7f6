"""One run, in three starts on different systems: `moving.py begin|carry_on|finish FOLDER`. tools/wine.py calls it."""

import io
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np

import auricle
from auricle.commands.doctor import samples, short_runs

SMALL = {"max_steps": 8, "log_every": 1, "lr": 1e-4, "dropout": 0.0, "remember_splits": False}
MACHINE = {"device": "cpu", "precision": "fp32", "num_threads": 1, "num_workers": 0}
WITHOUT_NAMED_SPLITS = {"use_split_folders": False, "valid_share": 0.2, "test_share": 0.2}


def train(data, run, stop=None, **options):
    """Returns what it printed."""
    loggers = f"[!name:{short_runs.__name__}.{stop.__name__} ]" if stop else "[]"
    options |= SMALL | MACHINE | WITHOUT_NAMED_SPLITS | {"extra_loggers": loggers}
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output), suppress(auricle.Interrupted):
        auricle.train("ctc", "hparams/smoke.yaml", data_folder=data, output_folder=run, **options)
    return output.getvalue()


def resume(folder, step, stop=None):
    """From a copy, whose files have other times, so that the data is scanned and compared again."""
    data, run = (
        Path(shutil.copytree(folder / name, folder / f"{name} {step}", copy_function=shutil.copy))
        for name in ("данные", "run")
    )
    output = train(data, run, stop)
    assert f"Resuming from step {step}" in output, output
    assert not [word for word in ("changed", "edited", "damaged", "not known", "gone") if word in output], output
    assert not (run / "kept").exists()
    shutil.rmtree(folder / "run")
    run.rename(folder / "run")


def begin(folder):
    samples.labelled_audio(folder / "данные")
    train(folder / "данные", folder / "unbroken")
    train(folder / "данные", folder / "run", short_runs.StopHalfway)


def carry_on(folder):
    resume(folder, short_runs.StopHalfway.step, short_runs.Stop)
    train(folder / "данные", folder / "scanned", mode="prepare")
    for name in ("train.csv", "valid.csv", "test.csv"):
        here, there = (folder / run / "manifests" / name for run in ("scanned", "unbroken"))
        assert here.read_bytes() == there.read_bytes(), f"the two systems scan another {name}"


def finish(folder):
    resume(folder, short_runs.Stop.step)
    moved, unbroken = (auricle.Run(folder / run).metrics.query("stage == 'train'").loss for run in ("run", "unbroken"))
    assert len(moved) == SMALL["max_steps"]
    np.testing.assert_allclose(moved, unbroken, rtol=1e-4)
    difference = np.abs(moved.to_numpy() / unbroken.to_numpy() - 1).max()
    print(f"A run moved to the other system and back. Its losses differ from an unbroken run's by {difference:.0e}.")


if __name__ == "__main__":
    {"begin": begin, "carry_on": carry_on, "finish": finish}[sys.argv[1]](Path(sys.argv[2]))
