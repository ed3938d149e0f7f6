"""The release's recipes, runs and exports, on today's library."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from drill_processes import Started, last_weights, read_metrics
from regression.record import CURVES, loss_curve
from regression.stored import use_export, work_in
from support import RELEASED_NAMES, ROOT, forget_on_load

RELEASED = Path(__file__).with_name("released")
RECIPES = {"today's": ROOT / "recipes", "the release's": RELEASED / "recipes"}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def stored_run(recipe, version=1):
        shutil.copytree(RELEASED / f"format-{version}" / recipe, tmp_path, dirs_exist_ok=True)
        shutil.copytree(RELEASED / "recipes" / recipe, tmp_path / "run/recipe")
        monkeypatch.chdir(tmp_path)
        work_in(tmp_path)
        return json.loads(Path("expected/facts.json").read_text())

    return stored_run


def carry_on(facts, command, **how):
    """Six steps hardly move a loss, so the weights must also make the same last three steps."""
    start = last_weights(Path("run"))
    Started(command, **how).finish(says="Resuming from step")
    wanted, reached = load_file("expected/weights.safetensors"), last_weights(Path("run"))

    def distance(weights):
        return torch.cat([(weights[name].double() - wanted[name]).flatten() for name in wanted]).norm()

    assert distance(reached) < 0.02 * distance(start), "it went another way"
    assert [line["loss"] for line in read_metrics(Path("run"))] == pytest.approx(facts["losses"], rel=1e-3), "losses"


@pytest.mark.parametrize("recipe", RELEASED_NAMES)
def test_a_released_recipe_follows_its_curve(tmp_path, recipe):
    curve = loss_curve(recipe, RELEASED / "recipes" / recipe / "train.py", tmp_path)
    assert curve == pytest.approx(json.loads(CURVES.read_text())[recipe], rel=5e-3)


@pytest.mark.parametrize("recipes", RECIPES)
@pytest.mark.parametrize("recipe", RELEASED_NAMES)
def test_a_stored_export_opens_and_its_run_carries_on(unpack, recipe, recipes):
    facts = unpack(recipe)
    output = use_export(RECIPES[recipes], recipe)
    assert output == (facts["output"] if isinstance(output, str) else pytest.approx(facts["output"], abs=2e-3))
    carry_on(facts, [RECIPES[recipes] / recipe / "train.py", "hparams/tiny.yaml", *facts["options"]])


@pytest.mark.parametrize("recipe", RELEASED_NAMES)
def test_a_stored_run_carries_on_from_its_own_settings(unpack, recipe):
    carry_on(unpack(recipe), [ROOT / "recipes" / recipe / "train.py", "run/hyperparams.yaml"])


def test_a_stored_sharded_run_carries_on_with_one_rank(unpack):
    facts = unpack("wav2vec", version=2)
    carry_on(facts, [ROOT / "recipes/wav2vec/train.py", "hparams/tiny.yaml", *facts["options"]])


def test_a_stored_run_carries_on_from_its_own_source(unpack):
    carry_on(unpack("ctc"), [Path("run/recipe/train.py").resolve(), "run/hyperparams.yaml"])


@pytest.mark.parametrize(
    ("recipe", "part"),
    [
        *((recipe, "optimizer") for recipe in RELEASED_NAMES),
        ("ctc", "model"),
        ("ctc", "monitor"),
        ("diffusion", "average"),
    ],
)
def test_a_broken_restore_is_noticed(unpack, recipe, part):
    facts = unpack(recipe)
    command = [ROOT / "recipes" / recipe / "train.py", "hparams/tiny.yaml", *facts["options"]]
    with pytest.raises(AssertionError, match=r"^(it went another way|losses)"):
        carry_on(facts, command, prepare=partial(forget_on_load, part))
