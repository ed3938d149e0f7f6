import ast
import importlib
import os
import re
import shutil
import subprocess
import sys
import zipfile
from types import ModuleType

import pytest

import auricle
from auricle.commands.copy import copy_recipe
from auricle.config.document import LIBRARY_DEFAULTS, keys_in
from auricle.declared import Declared
from auricle.shipped import shipped_yamls
from auricle.training.parts import Parts
from support import QUICK, ROOT, SAMPLES, results
from support.processes import Started


@pytest.mark.slow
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
        "--probe_steps=5",
        *QUICK,
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    run = tmp_path / "results/wav2vec/tiny"
    assert results(run)["step"] == 4 and (run / "recipe/mark.py").exists() and (run / "report.html").exists()


def test_the_command_copies_and_runs_other_scripts(tmp_path):
    (main := tmp_path / "main.py").write_text("from auricle.cli import main\nmain()\n")
    Started([main, "copy", "ctc", tmp_path / "mine"]).finish()
    assert (tmp_path / "mine/ctc/model.py").read_text() == (ROOT / "recipes/ctc/ctc/model.py").read_text()
    Started([main, "copy", "ctc", tmp_path / "mine"]).finish(2, "already exists")
    Started([main, "ctc", "transcribe", "--help"]).finish(says="--beam_size")
    Started([main, "wave2vec"]).finish(2, "Choose from audio_llm, bestrq")
    Started([main, "copy", "classifier", tmp_path / "birds", "--name=birds"]).finish()
    assert "birds.network.model.build_model" in (tmp_path / "birds/hparams/classifier.yaml").read_text()
    for name, why in (("my-recipe", "cannot be a package's name"), ("train", "would hide"), ("torch", "would hide")):
        with pytest.raises(auricle.InputError, match=why):
            copy_recipe("ctc", tmp_path / "other", name)


@pytest.mark.slow
def test_two_copies_of_a_recipe_train_in_one_process(tmp_path):
    for number in (1, 2):
        copy_recipe("ctc", tmp_path / str(number))
        with open(tmp_path / f"{number}/ctc/model.py", "a") as file:
            file.write(f"\nimport pathlib\npathlib.Path({str(tmp_path / 'loaded')!r}).write_text('{number}')\n")
        options = {"data_folder": SAMPLES / "valid", "output_folder": tmp_path / f"run{number}", "max_steps": 1}
        run = auricle.train(tmp_path / str(number), "hparams/smoke.yaml", **options)
        assert (tmp_path / "loaded").read_text() == str(number) and (run.folder / "recipe/ctc/model.py").exists()


NAMESPACES = [name for name in dir(auricle) if isinstance(getattr(auricle, name), ModuleType)]
EVERYDAY = set(dir(auricle)) - set(NAMESPACES)
PUBLIC = EVERYDAY | {
    f"{space}.{name}"
    for space in (*NAMESPACES, "data.annotations", "export.onnx", "export.tflite")
    for name in importlib.import_module(f"auricle.{space}").__all__
}


def test_recipes_use_only_public_names():
    for path in (*ROOT.glob("recipes/*/**/*.py"), *ROOT.glob("recipes/*/hparams/*")):
        if "experiments" in path.parts:
            continue
        used = set(re.findall(rf"(?<!from )\bauricle\.((?:(?:{'|'.join(NAMESPACES)})\.)?\w+)", path.read_text()))
        for node in ast.walk(ast.parse(path.read_text())) if path.suffix == ".py" else ():
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("auricle"):
                used |= {f"{node.module}.{each.name}".removeprefix("auricle.") for each in node.names}
        assert used - PUBLIC == set(), path
    assert len(EVERYDAY) <= 22


def test_the_typed_views_declare_only_real_keys_and_the_library_reads_no_other_way():
    declared = {*Declared.__annotations__, *Parts.__annotations__} - {"modules", "manifest_folder", "results_folder"}
    assert declared <= keys_in(LIBRARY_DEFAULTS)
    for key in keys_in(LIBRARY_DEFAULTS) - declared:  # the others go straight into a part
        assert f"<{key}>" in LIBRARY_DEFAULTS.read_text(), key
    for path in ROOT.glob("common/auricle/**/*.py"):
        assert not set(re.findall(r'(?:hparams|values)\["(\w+)"\](?! =)', path.read_text())) & declared, path


def test_the_list_of_shipped_yamls_is_whole():
    assert {path for paths in shipped_yamls().values() for path in paths} == set(ROOT.glob("recipes/*/hparams/*"))


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("--help", 0, "The recipes"),
        ("ctc --help", 0, "--max_steps"),
        ("ctc hparams/best.yaml --learning_rate=1", 2, "Did you mean lr?"),
        ("ctc hparams/best.yaml --lr=fast", 2, "lr must be a number"),
    ],
)
def test_help_and_typing_errors_need_no_torch(arguments, status, says):
    command = [sys.executable, "-X", "importtime", "-m", "auricle", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status and says in done.stdout + done.stderr
    assert "auricle.cli" in done.stderr and not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
