"""The manual's pages agree with the code, and with each other."""

import re

import pytest

import auricle
import write_reference
from auricle.shipped import shipped_yamls
from drill_processes import Started
from reference_markdown import as_markdown
from reference_options import recipe_options
from support import MACHINE, ROOT, SAMPLES, results, settings


@pytest.fixture(scope="module")
def reference():
    return write_reference.pages()


def test_the_reference_is_up_to_date(reference):
    stored = {path.name: path.read_text(encoding="utf-8") for path in write_reference.FOLDER.iterdir()}
    stale = [name for name in stored | reference if stored.get(name) != reference.get(name)]
    assert stale == [], "run python tools/write_reference.py"


def test_the_reference_has_every_key_that_a_recipe_takes(reference):
    for recipe, yamls in shipped_yamls().items():
        text = reference[f"{recipe}.md"] + reference["options.md"]
        keys = settings(recipe=yamls[0].parents[1], yaml=yamls[0]).options
        assert [key for key in keys if f"- **`{key}`**" not in text] == [], recipe


def test_a_key_needs_a_comment_and_its_text_stays_text(tmp_path):
    (yaml := tmp_path / "mine.yaml").write_text("# Mine.\nsize: 3  # [int >= 1] of a <unk> token\nlr: 0.1\n")
    size, lr = list(recipe_options([yaml]))[-1].split("\n")
    assert size == "- **`size`** (default `3`; takes `int >= 1`): of a &lt;unk> token"
    assert lr.endswith("(default `0.1`; takes `float >= 0`): the peak learning rate")
    assert as_markdown("a*b `<c*>`") == r"a\*b `<c*>`"
    yaml.write_text("size: 3\n")
    with pytest.raises(ValueError, match="size has no comment"):
        list(recipe_options([yaml]))


def test_the_manuals_recipe_is_short_and_learns(tmp_path):
    page, lines = (ROOT / "docs/writing-a-recipe.md").read_text(), 0
    for name, code in re.findall(r"`(denoiser/\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        auricle.write_text(tmp_path / name, code)
        lines += code.count("\n")
    places = [f"--data_folder={SAMPLES}/valid", f"--output_folder={tmp_path}/run"]
    Started([tmp_path / "denoiser/train.py", "hparams/tiny.yaml", *places, *MACHINE]).finish()
    assert lines < 60 and results(tmp_path / "run")["test"]["gain_db"] > 2


def test_links_in_the_manual_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/README.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page,
                anchor,
            )
