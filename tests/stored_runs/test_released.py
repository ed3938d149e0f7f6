"""The release's recipes, runs and exports, on today's library."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from auricle.api import importing_from
from auricle.config.document import read_options
from auricle.config.history import locate, upgraded
from auricle.config.nodes import CALLS, descend
from stored_runs.record import CURVES, loss_curve
from stored_runs.stored import use_export, work_in
from support import RELEASED_NAMES, ROOT, forget_on_load, released_recipe
from support.processes import Started, last_weights, read_metrics

RELEASED = Path(__file__).with_name("released")
STORED = [(int(run.parent.name.removeprefix("format-")), run.name) for run in sorted(RELEASED.glob("format-*/*"))]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def stored_run(recipe, version=1):
        shutil.copytree(RELEASED / f"format-{version}" / recipe, tmp_path, dirs_exist_ok=True)
        released_recipe(recipe, version, tmp_path / "run/recipe")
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


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RELEASED_NAMES)
def test_a_recipe_that_was_copied_from_the_last_release_follows_the_curve(tmp_path, recipe):
    folder = released_recipe(recipe, 2, tmp_path / recipe)
    for module in folder.glob("*.py"):  # the changelog's one step
        module.write_text(module.read_text().replace("auricle.row_clips", "auricle.data.row_clips"))
    curve = loss_curve(recipe, folder / "train.py", tmp_path)
    assert curve == pytest.approx(json.loads(CURVES.read_text())[recipe], rel=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "recipe"), STORED)
def test_a_stored_export_opens_and_its_run_carries_on(unpack, version, recipe):
    facts = unpack(recipe, version)
    output = use_export(ROOT / "recipes", recipe)
    assert output == (facts["output"] if isinstance(output, str) else pytest.approx(facts["output"], abs=2e-3))
    carry_on(facts, [ROOT / "recipes" / recipe / "train.py", "hparams/tiny.yaml", *facts["options"]])
    assert len(list(Path("run/export").iterdir())) > 1


@pytest.mark.slow
@pytest.mark.parametrize(("version", "recipe"), STORED)
def test_a_stored_run_carries_on_from_its_own_settings(unpack, version, recipe):
    carry_on(unpack(recipe, version), [ROOT / "recipes" / recipe / "train.py", "run/hyperparams.yaml"])


def test_a_run_of_the_last_release_carries_on_from_its_own_source(unpack):
    carry_on(unpack("bestrq", 2), [Path("run/recipe/train.py").resolve(), "run/hyperparams.yaml"])


@pytest.mark.parametrize("recipe", RELEASED_NAMES)
def test_every_object_that_the_last_release_named_is_found(tmp_path, recipe):
    for yaml in released_recipe(recipe, 2, tmp_path).glob("hparams/*.yaml"):
        with importing_from(ROOT / "recipes" / recipe):
            options = read_options(yaml, yaml.parent).values()
            tags = {node.tag for each in options for node in descend(upgraded(each.node)) if node.tag.startswith(CALLS)}
            assert [tag for tag in tags if locate(tag.partition(":")[2]) is None] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "part"),
    [
        *((recipe, "optimizer") for version, recipe in STORED if version == 1),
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
