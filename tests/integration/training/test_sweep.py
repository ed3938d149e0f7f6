"""`auricle sweep`: its grid, its table, stops and arrays."""

import json
import os
import subprocess

import numpy as np
import pytest

from auricle import InputError
from auricle.commands.sweep.command import sweep
from auricle.commands.sweep.grid import Grid, Setting
from auricle.commands.sweep.table import Row, Table
from auricle.errors import GuardError, Interrupted
from auricle.run.folder import RunFolder
from auricle.training.loop import TrainingLoop
from support import QUICK, ROOT, SAMPLES, results, rows


def command(folder, *options):
    places = [f"--data_folder={SAMPLES}/valid", f"--output_folder={folder}"]
    return [
        str(ROOT / "tests/support/toy_recipe"),
        "hparams/tiny.yaml",
        *places,
        *QUICK,
        "--match_held_out=path",
        *options,
    ]


def test_commas_separate_values_except_in_lists_and_after_a_backslash():
    grid = Grid([("speeds", "[1.0],[0.9,1.1]"), ("lr", "1e-3, 007"), ("data-folder", r"C:\a\,b"), ("compile", None)], 1)
    assert grid.fixed == {"data_folder": r"C:\a,b", "compile": "True"}
    assert [tuple(each.values.values()) for each in grid.settings] == [
        (lr, speeds) for lr in ("1e-3", "007") for speeds in ("[1.0]", "[0.9,1.1]")
    ]
    folders = [Setting({"init_from": name}).folder(1) for name in ("../a/b", ".._a_b", "../a:b", "é" * 300)]
    assert len(set(folders)) == 4 and all(len(each.parts) == 2 and len(str(each)) < 110 for each in folders)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lr=1,,2"], "empty or repeated"),
        (["--lr=1,1"], "empty or repeated"),
        (["--lr=1", "--lr=2"], "given twice"),
        (["--seed=1,2"], "--seeds"),
        (["--lr=1,2", "--seeds=501"], "1,002 runs"),
        (["--lr=1,fast"], "lr must be a number"),
        (["--learning_rate=1,2"], "Did you mean lr"),
        (["--lr=1,2", "--run=3"], "runs 1 to 2"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_run(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(command(tmp_path / "sweep", *options))
    assert not (tmp_path / "sweep").exists()


def test_validation_chooses_among_the_settings_that_never_failed(tmp_path):
    def row(name, *scores):
        runs = [RunFolder(tmp_path / f"{name}{seed}") for seed in range(len(scores))]
        for run, score in zip(runs, scores, strict=True):
            run.path.mkdir()
            run.set_status("finished" if isinstance(score, float) else score)
            if isinstance(score, float):
                run.results.write_text(json.dumps({"valid": {"cer": score}, "test": {"cer": 1 - score}}))
        return Row.read(Setting({"lr": name}), runs, "cer")

    ended = [row("a", 0.5, 0.7), row("b", 0.3, 0.4), row("c", 0.1, "failed")]
    assert Table(ended, "cer", "lowest").chosen is ended[1] and Table(ended, "cer", "highest").chosen is ended[0]
    assert Table([*ended, row("d", 0.2, "interrupted")], "cer", "lowest").chosen is None
    with pytest.raises(InputError, match="has no wer"):
        Row.read(Setting({}), [RunFolder(tmp_path / "a0")], "wer")


@pytest.mark.slow
def test_it_carries_on_after_a_stop_and_an_array_gives_the_same_table(tmp_path, monkeypatch, capsys):
    grid = ["--lr=0,0.1", "--seeds=2"]
    updates = []
    update = TrainingLoop._update

    def counted(loop, planned):
        updates.append(planned.step)
        if len(updates) == 7:
            raise Interrupted("Stopped.")
        return update(loop, planned)

    monkeypatch.setattr(TrainingLoop, "_update", counted)
    with pytest.raises(Interrupted):
        sweep(command(here := tmp_path / "here", *grid))
    sweep(command(here, *grid))
    assert len(updates) == 4 * 4 + 1 and "on validation: lr=0.1." in capsys.readouterr().out
    still, chosen = rows(here / "sweep.csv")
    scores = [results(here / f"lr=0.1/seed={seed}")["test"]["loss"] for seed in (1, 2)]
    assert (still["chosen"], chosen["chosen"]) == ("", "yes") and scores[0] != scores[1]
    assert float(chosen["test_loss"]) == pytest.approx(np.mean(scores))
    assert float(chosen["test_loss_sd"]) == pytest.approx(np.std(scores, ddof=1))

    sweep(command(array := tmp_path / "array", *grid, "--count"))
    assert capsys.readouterr().out == "4\n"
    for number in (3, 1, 4, 2):
        sweep(command(array, *grid, f"--run={number}"))
        assert ("Nothing is chosen yet" in capsys.readouterr().out) == (number != 2)
    assert rows(array / "sweep.csv") == [still, chosen]


@pytest.mark.slow
def test_a_run_that_diverges_does_not_stop_the_others(tmp_path):
    with pytest.raises(GuardError, match="1 of the runs failed"):
        sweep(command(tmp_path, "--lr=1e30,0.1", "--max_nonfinite_updates=1"))
    assert [(row["failed"], row["chosen"]) for row in rows(tmp_path / "sweep.csv")] == [("1", ""), ("0", "yes")]


@pytest.mark.parametrize("is_warned", [False, True])
def test_an_arrays_task_is_requeued_only_after_the_warning_of_its_time_limit(tmp_path, is_warned):
    waits = "trap 'exit 75' USR1; sleep 0.2; kill -USR1 $PPID; while :; do sleep 0.05; done" if is_warned else "exit 75"
    for name, code in {"python": f'printf "<%s>" "$@"; {waits}', "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{code}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}
    template = ["bash", ROOT / "tools/slurm_sweep.sbatch", "ctc", "--x=a b"]
    ended = subprocess.run(template, env=environment, capture_output=True, text=True, timeout=60)
    assert ended.stdout == "<-m><auricle><sweep><ctc><--x=a b><--run=3>" + "requeue 7_3\n" * is_warned
    assert ended.returncode == (0 if is_warned else 75)
