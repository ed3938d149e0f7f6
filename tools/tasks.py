#!/usr/bin/env python3
"""Install Auricle into .venv, and run its demo, tests, linters or manual there. It needs only Python, on any system."""

from __future__ import annotations  # so that an old Python, such as macOS's own, gets as far as the message

import argparse
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
REQUIREMENTS = ("requirements.txt", "setup.cfg", "tested-versions.txt")
MANUAL = """README.md CONTRIBUTING.md CHANGELOG.md LICENSE docs recipes/*/README.md sample_corpus/README.md
    common/auricle/defaults.yaml tools/*.sbatch tested-versions.txt"""


def run(program: str | Path, *words: str | Path, folder: Path = ROOT, **variables: str) -> None:
    process = subprocess.Popen([PROGRAMS / program, *words], cwd=folder, env={**os.environ, **variables})
    while process.returncode is None:
        with suppress(KeyboardInterrupt):  # the program hears Ctrl-C too, and needs time to save
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def install() -> None:
    stamp = VENV / ".installed"
    if stamp.exists() and all((ROOT / name).stat().st_mtime <= stamp.stat().st_mtime for name in REQUIREMENTS):
        return
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Auricle needs Python 3.11 or newer, and {sys.executable} is older. Run this with a newer one.")
    run(sys.executable, "-m", "venv", VENV)
    run("python", "-m", "pip", "install", "-r", "requirements.txt", "-c", "tested-versions.txt")
    stamp.touch()


def demo(*options: str) -> None:
    run("python", ROOT / "tools/demo.py", *options, folder=Path.cwd())


def test(*options: str) -> None:
    _pytest("-m", "not slow", *options)


def test_slow(*options: str) -> None:
    _pytest("-m", "slow", *options)


def _pytest(*options: str) -> None:
    # The tests start hundreds of processes, which must not each compile the source, even where Python writes no caches.
    run("python", "-m", "compileall", "-q", "common", "recipes", "tests")
    suite = [] if sys.platform == "linux" else ["tests/systems"]  # the others fork, and send Linux's signals
    # Two tests run at a time, so a thread that waits must not spin.
    run("python", "-m", "pytest", "-n", "2", "--dist=worksteal", *suite, *options, OMP_WAIT_POLICY="passive")


def lint() -> None:
    recipes = [str(script.parent.relative_to(ROOT)) for script in sorted(ROOT.glob("recipes/*/train.py"))]
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy", "common/auricle", "tools", "benchmarks")
    for recipe in recipes:
        run("mypy", "--explicit-package-bases", recipe, MYPYPATH=recipe)
    run("lint-imports", PYTHONPATH=os.pathsep.join(recipes))


def docs() -> None:
    """The pages link to files all over the repository, so the site is built from a copy that keeps their places."""
    copy = ROOT / "build/manual"
    shutil.rmtree(copy, ignore_errors=True)
    for path in (path for pattern in MANUAL.split() for path in ROOT.glob(pattern)):
        target = copy / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, target)
    run("mkdocs", "build", "--strict")


TASKS = {"install": install, "demo": demo, "test": test, "test-slow": test_slow, "lint": lint, "docs": docs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for the demo or pytest, such as --data_folder=DIR")
    given = parser.parse_args()
    if given.options and given.task in ("install", "lint", "docs"):
        parser.error(f"{given.task} takes no options")
    install()
    TASKS[given.task](*given.options)


if __name__ == "__main__":
    main()
