import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import auricle
from auricle.shipped import copy_recipe
from drill_processes import Started
from support import MACHINE, QUICK, ROOT, SAMPLES, results


def test_a_wheel_holds_the_recipes_and_runs_the_main_job_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("common", "recipes"):
        shutil.copytree(
            ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info", "results")
        )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-c", "import setuptools.build_meta as b; b.build_wheel('..')"], cwd=source, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["auricle", "auricle"]
    for folder, installed in (("common/auricle", "auricle"), ("recipes", "auricle/recipes")):
        assert all(
            (site / installed / path.relative_to(source / folder)).exists() for path in (source / folder).rglob("*")
        )

    (site / "auricle/recipes/wav2vec/mark.py").touch()
    command = [
        sys.executable,
        "-m",
        "auricle",
        "wav2vec",
        "hparams/tiny.yaml",
        f"--data_folder={SAMPLES}/valid",
        *QUICK,
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    run = tmp_path / "results/wav2vec/tiny"
    assert results(run)["step"] == 4 and (run / "recipe/mark.py").exists() and (run / "report.html").exists()


def test_the_command_copies_and_runs_other_scripts(tmp_path):
    (main := tmp_path / "main.py").write_text("from auricle.cli import main\nmain()\n")
    Started([main, "copy", "ctc", tmp_path / "mine"]).finish()
    assert (tmp_path / "mine/ctc_model.py").read_text() == (ROOT / "recipes/ctc/ctc_model.py").read_text()
    Started([main, "copy", "ctc", tmp_path / "mine"]).finish(2, "already exists")
    Started([main, "ctc", "transcribe", "--help"]).finish(says="--beam_size")
    Started([main, "wave2vec"]).finish(2, "Choose from audio_llm, classifier")
    Started([ROOT / "tools/new_recipe.py", "birds", "--from", "classifier", "--into", tmp_path]).finish()
    assert "birds_model.build_model" in (tmp_path / "birds/hparams/classifier.yaml").read_text()
    with pytest.raises(auricle.InputError, match="cannot begin a module"):
        copy_recipe("ctc", tmp_path / "other", "my-recipe")


def test_recipes_use_only_public_names_and_the_manual_lists_them_all():
    for path in (*ROOT.glob("recipes/*/*.py"), *ROOT.glob("recipes/*/hparams/*")):
        assert set(re.findall(r"\bauricle\.(\w+)", path.read_text())) <= set(auricle.__all__), path
        nodes = ast.walk(ast.parse(path.read_text())) if path.suffix == ".py" else ()
        assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("auricle")]
    listed = (ROOT / "docs/architecture.md").read_text().partition("## The public names")[2]
    assert [name for name in auricle.__all__ if f"`{name}`" not in listed] == []


def test_the_manuals_recipe_is_short_and_learns(tmp_path):
    page, lines = (ROOT / "docs/writing-a-recipe.md").read_text(), 0
    for name, code in re.findall(r"`(denoiser/\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        auricle.write_text(tmp_path / name, code)
        lines += code.count("\n")
    places = [f"--data_folder={SAMPLES}/valid", f"--output_folder={tmp_path}/run"]
    Started([tmp_path / "denoiser/train.py", "hparams/tiny.yaml", *places, *MACHINE]).finish()
    assert lines < 60 and results(tmp_path / "run")["test"]["gain_db"] > 2


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/README.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page,
                anchor,
            )
