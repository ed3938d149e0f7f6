import signal

import pytest

from faults.training import damage
from support import ROOT, prune, train
from support.processes import Injection, checkpoints, largest_difference, read_metrics

SAVING = ("--checkpoint_every=1", "--valid_every=1", "--keep_checkpoints=9")


def toy(run, *options, **how):
    return train(run, *SAVING, "--watch_poll_seconds=0.05", *options, recipe=ROOT / "tests/support/toy_recipe", **how)


@pytest.mark.slow
def test_a_watcher_scores_each_checkpoint_as_the_run_did_and_disturbs_nothing(tmp_path):
    run = tmp_path / "run"
    watcher = toy(run, "--mode=watch", "--watch_export").wait_for("Waiting for a new checkpoint")
    toy(run, "--mode=watch").finish(2, "Another job")
    toy(run).finish()
    watcher.finish(says="The run has ended")
    assert read_metrics(run / "watch") == read_metrics(run, "valid")
    assert len(list(run.glob("watch/export-*"))) == 4
    toy(tmp_path / "alone").finish()
    assert largest_difference(run, tmp_path / "alone") == 0


@pytest.mark.slow
def test_it_passes_over_pruned_and_damaged_checkpoints_and_carries_on_after_a_stop(tmp_path):
    toy(tmp_path, "--max_steps=3").finish()
    damage(checkpoints(tmp_path)[1], truncate=True)
    pruning = Injection("auricle.training.checkpoint.checkpointer.Checkpointer.load", [1], prune)
    toy(tmp_path, "--mode=watch", "--watch_test", prepare=pruning).finish(says="Step 1 is passed over")
    toy(tmp_path).finish()
    toy(tmp_path, "--mode=watch", ranks=2).finish()
    assert [(line["step"], line["stage"]) for line in read_metrics(tmp_path / "watch")] == [
        (3, "valid"),
        (3, "test"),
        (4, "valid"),
    ]


def test_it_ends_on_a_time_out_or_a_signal(tmp_path):
    toy(tmp_path, "--mode=watch", "--watch_timeout_minutes=0.002").finish(75, "watch_timeout_minutes")
    watcher = toy(tmp_path, "--mode=watch", "--watch_poll_seconds=999").wait_for("Waiting")
    watcher.send(signal.SIGTERM)
    watcher.finish(75, "SIGTERM", seconds=30)
