"""The fault drill, with few random kills. Each fault raises if the run does not survive it."""

import pytest

from faults.drill import FAULTS, SLOW_SAVE, WAV2VEC
from faults.training import Drill
from support import ROOT
from support.small_runs import small_options

_NARROW = [
    "--hidden_size=32",
    "--feed_forward_size=32",
    "--position_kernel=8",
    "--target_size=16",
    "--length_buckets=2",
]


@pytest.fixture(scope="module")
def drill(tmp_path_factory):
    return Drill([*WAV2VEC, *_NARROW], tmp_path_factory.mktemp("drill"), kills=2)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [name for name in FAULTS if name != SLOW_SAVE])  # test_slurm.py has a shorter one
def test_wav2vec_survives(drill, fault):
    assert FAULTS[fault](drill)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["bestrq", "hubert", "ctc", "audio_llm", "diffusion", "rewrite"])
def test_other_recipes_survive(tmp_path, recipe):
    command = [str(ROOT / "recipes" / recipe / "train.py"), "hparams/tiny.yaml", *small_options(recipe, tmp_path)]
    chances = {"ctc": "--layer_drop=0.3", "bestrq": "--layer_drop=0.3 --dropout=0.1 --noise_share=0.5"}
    drill = Drill([*command, *chances.get(recipe, "").split()], tmp_path, kills=0)
    assert all(FAULTS[fault](drill) for fault in ("SIGTERM mid-accumulation", "resume on 3 ranks"))


@pytest.mark.slow
def test_the_drill_notices_a_run_that_differs(drill):
    run = drill.stopped_run()
    drill.start(run, "--seed=5", "--accept_changes=True", "--max_minutes=0.0001").finish(75)
    changed = Drill([*drill.command, "--seed=5"], drill.folder, kills=0)
    changed.unbroken = drill.unbroken
    with pytest.raises(AssertionError, match="the weights differ"):
        changed.carry_on(run)
