"""Averaged weights, warm starts and the profiler."""

import json

import pytest
import torch

from auricle.training.optim.averaging import WeightAverage
from support import ROOT, train
from support.processes import last_weights


@pytest.mark.parametrize("warm_up", [False, True])
def test_the_average_equals_torchs_and_lends_its_weights(warm_up):
    def theirs(mean, weight, count):
        return mean.lerp(weight, 1 - (min(0.9, (1 + count) / (10 + count)) if warm_up else 0.9))

    model = torch.nn.Linear(2, 2)
    average, reference = WeightAverage(model, 0.9, warm_up), torch.optim.swa_utils.AveragedModel(model, avg_fn=theirs)
    reference.update_parameters(model)
    for _ in range(100):
        model.weight.data.normal_()
        average.update(), reference.update_parameters(model)
    own = model.weight.clone()
    with average.in_place():
        assert torch.allclose(model.weight, reference.module.weight, atol=1e-6)
    assert torch.equal(model.weight, own)


def test_any_recipe_averages_once_per_update_and_profiles(tmp_path):
    options = ["--ema_decay=0.9", "--micro_batch_seconds=1", "--profile_steps=[3, 9]"]
    train(tmp_path, *options, recipe=ROOT / "tests/support/toy_recipe").finish()
    assert last_weights(tmp_path)["average.updates"] == 4
    names = {
        event["name"] for event in json.loads((tmp_path / "profile/steps3-4_rank0.json").read_text())["traceEvents"]
    }
    assert {name for name in names if name.startswith("update ")} == {"update 3", "update 4"}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["", "export"])
def test_a_warm_start_takes_what_fits_and_lists_the_rest(tmp_path, source):
    train(tmp_path / "a", "--max_steps=1", "--seed=5").finish()
    changed = ["--num_layers=3", "--codebook_size=16", "--max_steps=0"]
    train(tmp_path / "b", *changed, f"--warm_start={tmp_path / 'a' / source}").finish(says="Skipped: 3 tensors")
    loaded, rest = (tmp_path / "b/warm_start.txt").read_text().split("Skipped:")
    theirs, ours = last_weights(tmp_path / "a"), last_weights(tmp_path / "b")
    assert len(loaded.split()[1:]) == len(theirs) - 3 and all(
        torch.equal(theirs[n], ours[n]) for n in loaded.split()[1:]
    )
    assert "[64] there, [32] here" in rest and "layers.2." in rest.partition("Left new:")[2]
    train(tmp_path / "c", f"--warm_start={tmp_path / 'a' / source}", recipe=ROOT / "tests/support/toy_recipe").finish(
        2, "no weight"
    )
