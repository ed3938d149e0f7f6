"""The manual's pages agree with the code, and with each other."""

import re

import pytest

import auricle
from auricle.shipped import shipped_yamls
from support import MACHINE, ROOT, SAMPLES, results, settings
from support.processes import Injection, Started, die, largest_difference, last_weights, read_metrics


def test_the_reference_is_up_to_date():
    Started([ROOT / "tools/write_reference.py", "--check"]).finish()


def test_the_reference_has_every_key_that_a_recipe_takes():
    for recipe, yamls in shipped_yamls().items():
        text = "".join((ROOT / f"docs/reference/{name}.md").read_text() for name in (recipe, "options"))
        keys = settings(recipe=yamls[0].parents[1], yaml=yamls[0]).options
        assert [key for key in keys if f"- **`{key}`**" not in text] == [], recipe


def test_a_key_needs_a_comment_and_its_text_stays_text(tmp_path):
    def reference(text):
        (tmp_path / "mine.yaml").write_text(text)
        return Started([ROOT / "tools/write_reference.py", f"--print={tmp_path}/mine.yaml"])

    *_, size, lr = (
        reference("# Mine.\nsize: 3  # [int >= 1] of a <unk> a*b `<c*>` {free}\nlr: 0.1\n").finish().output.splitlines()
    )
    assert size == r"- **`size`** (default `3`; takes `int >= 1`; may change on a restart): of a &lt;unk> a\*b `<c*>`"
    assert lr.endswith("(default `0.1`; takes `float >= 0`): the peak learning rate")
    reference("size: 3\n").finish(1, "size has no comment")


@pytest.mark.slow
def test_the_manuals_recipe_is_short_and_learns(tmp_path):
    page, lines = (ROOT / "docs/writing-a-recipe.md").read_text(), 0
    for name, code in re.findall(r"`(denoiser/\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        auricle.files.write_text(tmp_path / name, code)
        lines += code.count("\n")
    places = [f"--data_folder={SAMPLES}/valid", f"--output_folder={tmp_path}/run"]
    Started([tmp_path / "denoiser/train.py", "hparams/tiny.yaml", *places, *MACHINE]).finish()
    assert lines < 60 and results(tmp_path / "run")["test"]["gain_db"] > 2


@pytest.mark.slow
def test_the_manuals_teacher_lags_behind_a_student_that_learns_and_resumes_exactly(tmp_path):
    page = (ROOT / "docs/writing-a-recipe.md").read_text()
    for name, code in re.findall(r"`(data2vec/\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        auricle.files.write_text(tmp_path / name, code)

    def start(run, **how):
        options = [
            f"--data_folder={SAMPLES}/valid",
            f"--output_folder={run}",
            "--max_steps=20",
            "--update_seconds=4",
            "--match_held_out=path",
            "--checkpoint_every=10",
        ]
        return Started([tmp_path / "data2vec/train.py", "hparams/tiny.yaml", *options, *MACHINE], **how)

    start(whole := tmp_path / "whole").finish()
    start(cut := tmp_path / "cut", prepare=Injection("auricle.training.WeightAverage.update", [13], die)).killed()
    start(cut).finish(says="Resuming from step 10")
    assert largest_difference(whole, cut) == 0
    weights = last_weights(whole)
    name = "feature_projection.projection.weight"
    assert weights["teacher.updates"] == 20 and not weights[f"teacher.{name}"].equal(weights[f"model.{name}"])
    first, last = read_metrics(whole, "train")
    assert last["loss"] < first["loss"] and auricle.load(whole).embed(next(SAMPLES.glob("valid/*.opus"))).shape[1] == 48


def test_links_in_the_manual_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/README.md")):
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page,
                anchor,
            )
