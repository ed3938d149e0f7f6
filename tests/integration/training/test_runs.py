"""Whole runs of a toy recipe: restarts, ranks, changed data and trackers."""

import json
import os
import shutil
import signal
from functools import partial

import pytest

from faults.training import MICRO_BATCH, UPDATE, signal_group
from support import ROOT, SAMPLES, refuse, results, rows, train, write_audio
from support.processes import Injection, die, largest_difference, last_weights, read_metrics

toy = partial(train, recipe=ROOT / "tests/support/toy_recipe")


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(SAMPLES / "valid", tmp_path / "data", ignore=shutil.ignore_patterns("*.csv"))


def interrupted(run, *options, **how):
    toy(run, "--checkpoint_every=1", *options, prepare=Injection(UPDATE, [3], die), **how).finish(-signal.SIGKILL)
    return run


def seen(run):
    return sorted(line for path in run.glob("seen*") for line in path.read_text().splitlines())


@pytest.mark.slow
def test_ranks_with_batch_norm_and_idle_ranks_see_each_example_once(tmp_path):
    one, several = tmp_path / "one", tmp_path / "several"
    limits = ("--max_steps=99", "--max_epochs=2", "--update_seconds=3")
    toy(one, *limits).finish()
    toy(several, *limits[1:], "--max_steps=4", "--schedule_steps=99", ranks=2).finish()
    toy(several, *limits, ranks=4).finish(says="ranks: 2 -> 4")
    assert seen(one) == seen(several)
    assert sorted(line.split()[1] for line in seen(one)) == sorted(
        [row["ID"] for row in rows(one / "manifests/train.csv")] * 2
    )
    assert (
        results(several)["valid"]["clips"]
        == results(several)["valid"]["distinct"]
        == len(rows(one / "manifests/valid.csv"))
    )
    ours, theirs = last_weights(one), last_weights(several)
    assert all((ours[name] - theirs[name]).abs().max() < 1e-5 for name in ours if name.endswith(("weight", "bias")))


@pytest.mark.slow
def test_a_dropped_update_leaves_no_trace_in_batch_norm(tmp_path):
    toy(tmp_path / "whole").finish()
    toy(tmp_path / "broken", prepare=Injection(MICRO_BATCH, [4], partial(signal_group, signal.SIGTERM))).finish(75)
    toy(tmp_path / "broken").finish()
    assert largest_difference(tmp_path / "whole", tmp_path / "broken") == 0


@pytest.mark.slow
def test_intervals_workers_and_a_moved_folder_change_nothing(tmp_path, data):
    toy(tmp_path / "whole", data=data).finish()
    run = interrupted(tmp_path / "run", data=data)
    moved = shutil.move(data, tmp_path / "a b, é $x=#1")
    output = toy(run, "--log_every=3", "--valid_every=1", "--num_workers=2", data=moved).finish().output
    assert largest_difference(run, tmp_path / "whole") == 0
    assert "Scanning" not in output and "Warning" not in output


def test_changed_settings_and_data_are_listed_refused_and_can_be_accepted(tmp_path, data):
    run = interrupted(tmp_path / "run", data=data)
    before = {name: (run / name).read_bytes() for name in ("hyperparams.yaml", "status.json", "manifests/train.csv")}
    toy(run, "--lr=0.5", "--seed=2", data=data).finish(2, "seed: 1 -> 2\n  lr: 0.01 -> 0.5")
    write_audio(data / "new.wav")
    toy(run, data=data).finish(2, "1 clips are new (new.wav)")
    assert before == {name: (run / name).read_bytes() for name in before}
    toy(run, "--lr=0.5", "--accept_changes=True", data=data).finish(says="Resuming from step 2")
    assert read_metrics(run, "train")[2]["lr"] == 0.25
    assert "new.wav" in "".join(path.read_text() for path in run.glob("manifests/*.csv"))
    toy(run, "--lr=0.5", data=data).finish(says="already finished")


def test_a_changed_table_is_refused_and_a_saved_again_one_is_not(tmp_path, data):
    table, lines = tmp_path / "t.csv", ["wav", *(path.name for path in sorted(data.iterdir()))]
    table.write_text("\n".join(lines))
    run = interrupted(tmp_path / "run", f"--train_csv={table}", data=data)
    table.write_text("\n".join(lines[:-1]))
    toy(run, f"--train_csv={table}", data=data).finish(2, "1 clips are gone")
    table.write_text("\r\n".join(lines), encoding="utf-16")
    toy(run, f"--train_csv={table}", data=data).finish()


def test_more_steps_and_smaller_micro_batches_are_accepted_with_their_effect(tmp_path):
    toy(tmp_path).finish()
    output = toy(tmp_path, "--max_steps=6", "--micro_batch_seconds=1").finish().output
    assert "keep their length of 4 steps" in output and "regrouped" in output
    assert [line["lr"] for line in read_metrics(tmp_path, "train")] == pytest.approx(
        [0.01, 0.0075, 0.005, 0.0025, 0.0025, 0.0025]
    )
    assert results(tmp_path)["step"] == 6
    shutil.rmtree(tmp_path / "save")
    toy(tmp_path).finish(2, "checkpoints are gone")


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_files_that_go_bad_add_nothing_and_leave_the_plan_alone(tmp_path, data, ranks):
    epoch = ("--max_steps=99", "--max_epochs=1")
    toy(tmp_path / "whole", *epoch, data=data).finish()
    run = tmp_path / "run"
    toy(run, *epoch[1:], "--max_steps=1", "--schedule_steps=99", data=data).finish()
    victims = [line.split()[1] for line in seen(tmp_path / "whole") if line.startswith(("2 ", "4 "))][::3][:2]
    (data / victims[0]).unlink()
    (data / victims[1]).write_text("no longer audio")
    toy(run, *epoch, data=data, ranks=ranks).finish(says="cannot be read")
    assert seen(run) == [line for line in seen(tmp_path / "whole") if line.split()[1] not in victims]
    assert sorted(row["wav"] for row in rows(run / "manifests/rejected.csv")) == sorted(
        f"$data_root/{name}" for name in victims
    )


def test_prepare_evaluate_and_export_modes(tmp_path):
    toy(tmp_path, "--mode=prepare").finish(says="hours")
    toy(tmp_path, "--mode=evaluate").finish(2, "no checkpoint to evaluate")
    assert "Scanning" not in toy(tmp_path, "--checkpoint_every=2").finish().output
    before = results(tmp_path)
    toy(tmp_path, "--mode=evaluate").finish()
    toy(tmp_path, "--mode=evaluate", "--checkpoint=2", data=SAMPLES / "test").finish()
    same, other = sorted((results(folder) for folder in tmp_path.glob("evaluations/*")), key=lambda each: -each["step"])
    assert same == before == results(tmp_path)
    assert (other["step"], other["test"]["clips"]) == (2, len(list(SAMPLES.glob("test/*.opus"))))
    toy(tmp_path, "--mode=export", "--checkpoint=2").finish(says="model of step 2")


@pytest.mark.slow
def test_trackers_carry_on_under_one_id(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    trackers = ("--wandb_project=my-project", "--wandb_entity=my-team", "--wandb_name=007", "--tensorboard=True")
    toy(tmp_path, *trackers, prepare=Injection(UPDATE, [2], partial(signal_group, signal.SIGTERM))).finish(75)
    toy(tmp_path, *trackers).finish()
    records = list(tmp_path.glob("wandb/offline-run-*/run-*.wandb"))
    assert {path.stem for path in records} == {f"run-{json.loads((tmp_path / 'run.json').read_text())['id']}"}
    assert all(
        text in path.read_bytes() for path in records for text in (b"my-project", b"my-team", b"007", b"train/loss")
    )
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [event.value for event in events] == pytest.approx(
        [line["loss"] for line in read_metrics(tmp_path, "train")]
    )


def test_wrong_input_is_one_message_and_exit_2(tmp_path, data):
    toy(tmp_path / "a", data=tmp_path / "nowhere").finish(2, "does not exist")
    toy(tmp_path / "a", data=None).finish(2, "--data_folder")
    toy(tmp_path / "a", "--precision=fp16").finish(2, "needs a CUDA device")
    toy(tmp_path / "a", "--min_duration=30", ranks=2).finish(2, "30 too short")
    assert "min_duration=30" in json.loads((tmp_path / "a/status.json").read_text())["reason"]
    toy(next(data.iterdir())).finish(2, "cannot be written to")
    (tmp_path / "empty.csv").write_text("wav\n")
    toy(tmp_path / "b", f"--train_csv={tmp_path / 'empty.csv'}", data=None).finish(2, "empty.csv has no rows")
    assert not os.path.exists(tmp_path / "nowhere")


@pytest.mark.slow
def test_losing_the_only_validation_recording_costs_nothing_else(tmp_path):
    for number in range(5):
        write_audio(tmp_path / f"data/{number}.wav", 44)
    run, options = tmp_path / "run", {"data": tmp_path / "data"}
    train(run, "--max_steps=1", **options).finish()
    (tmp_path / "data" / rows(run / "manifests/valid.csv")[0]["ID"].partition("#")[0]).unlink()
    train(run, "--max_steps=2", **options).finish(says="The plan stays as it was")


def test_no_room_in_shared_memory_is_an_error_and_no_hang(tmp_path):
    toy(tmp_path, "--num_workers=1", prepare=Injection("torch.Tensor.share_memory_", [2], refuse)).finish(2, "/dev/shm")


def test_purged_checkpoints_are_noticed(tmp_path):
    interrupted(tmp_path)
    toy(tmp_path, "--mode=prepare", "--precision=fp16", "--device=cuda").finish()
    shutil.move(tmp_path / "save", tmp_path / "backup")
    toy(tmp_path).finish(2, "checkpoints are gone")
    shutil.move(tmp_path / "backup", tmp_path / "save")
    toy(tmp_path).finish(says="Resuming from step 2")


def test_evaluation_reads_a_table_that_was_edited(tmp_path, data):
    table, names = tmp_path / "test.csv", sorted(path.name for path in data.iterdir())
    table.write_text("\n".join(["wav", *names[:3]]))
    toy(run := tmp_path / "run", f"--test_csv={table}", data=data).finish()
    table.write_text("\n".join(["wav", *names[:5]]))
    toy(run, f"--test_csv={table}", "--mode=evaluate", data=data).finish()
    assert results(next(run.glob("evaluations/*")))["test"]["clips"] == 5
