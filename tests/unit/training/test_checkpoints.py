import os

import pytest
import speechbrain
import torch

from auricle import InputError
from auricle.errors import GuardError
from auricle.training import Checkpointer
from auricle.training.checkpoint import checkpointer as checkpoints


def make(folder, **options):
    model = torch.nn.Linear(2, 2)
    return model, Checkpointer(folder, {"model": model}, **options)


def steps(checkpointer):
    return [each.meta["step"] for each in checkpointer.list_checkpoints()]


def test_keeps_recent_best_milestones_and_last_healthy(tmp_path):
    _, checkpointer = make(tmp_path, keep=2, milestone_every=4)
    for step, loss in enumerate([5, 1, 4, 4, 4, 3, 0.1, 0.1, 0.1, 0.1], 1):
        checkpointer.save(step, healthy=step <= 6, valid={"loss": loss})  # a collapsed model has the lowest loss
    assert steps(checkpointer) == [2, 4, 6, 8, 9, 10]
    assert [checkpointer.choose(which).meta["step"] for which in ("best", "last", 8)] == [2, 6, 8]
    with pytest.raises(InputError, match=r"It has steps \[2, 4"):
        checkpointer.choose(3)
    checkpointer.fall_back_to_healthy()
    assert steps(checkpointer) == [2, 4, 6]


def test_speechbrain_reads_ours_and_its_hooks_work(tmp_path):
    model, checkpointer = make(tmp_path)
    counter = speechbrain.utils.epoch_loop.EpochCounter(9)
    counter.current = 5
    checkpointer.add_recoverable("epochs", counter)
    checkpointer.save(1)
    other = torch.nn.Linear(2, 2)
    speechbrain.utils.checkpoints.Checkpointer(tmp_path, {"model": other}).recover_if_possible()
    assert torch.equal(other.weight, model.weight)
    assert (checkpointer.resume_point().path / "epochs.ckpt").read_text() == "5"


@pytest.mark.parametrize("name", ["model.ckpt", "CKPT.yaml", "SHA256SUMS"])
@pytest.mark.parametrize("harm", ["remove", "empty", "alter"])
def test_any_harm_to_any_file_is_noticed(tmp_path, name, harm):
    _, checkpointer = make(tmp_path)
    checkpointer.save(1)
    checkpointer.save(2)
    file = checkpointer.resume_point().path / name
    file.unlink() if harm == "remove" else file.write_bytes(b"" if harm == "empty" else b"\xff" + file.read_bytes()[1:])
    assert checkpointer.resume_point().meta["step"] == 1
    assert len(list(tmp_path.glob("set_aside/*"))) == 1


def test_pickled_code_is_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model, checkpointer = make(tmp_path)
    model.state_dict = lambda: {"weight": Code()}
    checkpointer.save(1)
    with pytest.raises(InputError):
        checkpointer.load(checkpointer.resume_point())
    assert not (tmp_path / "ran").exists()


def test_nan_is_never_saved_and_a_newer_format_is_refused(tmp_path, monkeypatch):
    model, checkpointer = make(tmp_path)
    checkpointer.save(1)
    model.bias.data[0] = torch.nan
    with pytest.raises(GuardError, match="NaN"):
        checkpointer.save(2)
    assert steps(checkpointer) == [1]
    monkeypatch.setattr(checkpoints, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer Auricle"):
        checkpointer.resume_point()


@pytest.mark.parametrize("rate", [1.0, float("nan")])
def test_the_loss_settles_a_tie_for_best(tmp_path, rate):
    _, checkpointer = make(tmp_path, best_metric="wer")
    for step, loss in enumerate([3, 1, 2], 1):
        checkpointer.save(step, valid={"loss": loss, "wer": rate})
    assert checkpointer.choose("best").meta["step"] == 2


def test_a_checkpoint_that_someone_added_to_or_edited_is_not_pruned(tmp_path):
    _, checkpointer = make(tmp_path, keep=3)
    for step in (1, 2, 3):
        checkpointer.save(step)
    first, second, third = (each.path for each in checkpointer.list_checkpoints())
    (first / "notes.txt").write_text("the one for the paper")
    (second / "model.ckpt").write_bytes(b"after surgery")
    for path in (second / "model.ckpt", third / "model.ckpt"):
        os.utime(path, (2e9, 2e9))  # a copy changes times too
    checkpointer.keep = 1
    checkpointer.save(4)
    assert steps(checkpointer) == [1, 2, 4]
