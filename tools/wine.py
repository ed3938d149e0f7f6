#!/usr/bin/env python3
"""Run tests/systems on Windows' Python under Wine, and move a run from Linux to there and back.

It needs Wine, binutils and micromamba. The first start takes 2 GB, which later ones use again.
"""

import argparse
import configparser
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from auricle.files.locks import waiting_for

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = ("onnx", "parquet", "llm", "diffusion")
# Wine 8 lacks the function from which Rust's libraries draw random bytes. An older one does the same.
RANDOM_BYTES = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
# It also lacks calls that Python's `platform` and `shutil` make where they can, and can do without.
SITE = "import _winapi, sys\n\nsys.modules['_wmi'] = None\nvars(_winapi).pop('CopyFile2', None)\n"


class Windows:
    """A Wine prefix and a Python in it, kept for as long as the packages stay the same."""

    def __init__(self, version: str) -> None:
        self.version = version
        self.folder = platformdirs.user_cache_path("auricle") / f"wine-python{version}"
        self.python = self.folder / "python"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
        self.environment = inherited | {
            "WINEPREFIX": str(self.folder / "prefix"),
            "WINEPATH": windows_path(self.python / "Library/bin"),
            "WINEDEBUG": "-all",
            # Microsoft's own C library; no debugger that waits after a crash; no offer to download Mono or Gecko.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
            "KMP_AFFINITY": "disabled",
            "OMP_NUM_THREADS": "1",
            "LC_ALL": "C.UTF-8",  # for the names of files; Windows' programs still get cp1252
            "PYTHONPATH": windows_path(ROOT / "common"),
        }

    def set_up(self) -> None:
        packages = needed_packages(self.version)
        digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()
        stamp = self.folder / digest
        if not stamp.exists():
            self._install(packages)
            stamp.touch()
        self._fill_gaps_of_wine()

    def _install(self, packages: list[str]) -> None:
        print(f"Setting up Windows' Python {self.version} in {self.folder}", flush=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self._install_python()
        self._install_packages(packages)
        self.run("wineboot", "--init")
        self.run("winecfg", "-v", "win10")

    def _install_python(self) -> None:
        options = ["--quiet", "--yes", "--platform=win-64", "--channel=conda-forge", f"--prefix={self.python}"]
        subprocess.run(["micromamba", "create", *options, f"python={self.version}", "ucrt", "vc14_runtime"], check=True)

    def _install_packages(self, packages: list[str]) -> None:
        """Only wheels, which shows that no compiler is needed."""
        options = ["-qq", "--no-deps", "--no-compile", "--only-binary=:all:", "--platform=win_amd64"]
        options += [f"--python-version={self.version}", f"--target={self.python / 'Lib/site-packages'}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *packages], check=True)

    def _fill_gaps_of_wine(self) -> None:
        (self.python / "Lib/site-packages/sitecustomize.py").write_text(SITE, "utf-8")
        (self.python / "random.def").write_text(RANDOM_BYTES, "utf-8")
        link = ["ld", "-m", "i386pep", "--shared", "--entry=0", "random.def", "-o", "bcryptprimitives.dll"]
        subprocess.run(link, cwd=self.python, check=True)

    def run(self, *words: str | Path) -> None:
        """Through a pipe, as Python cannot use every kind of Linux's files as its output."""
        command = ["wine", *words]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=ROOT, env=self.environment, **pipes) as process:  # type: ignore[call-overload]
            for line in process.stdout:
                print(line.decode(errors="replace").rstrip(), flush=True)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    def run_python(self, *words: str) -> None:
        self.run(self.python / "python.exe", *words)

    def shut_down(self) -> None:
        """End whatever still runs in this prefix."""
        subprocess.run(["wineserver", "--kill"], env=self.environment, check=False)


def needed_packages(python: str) -> list[str]:
    """In this environment's versions. pip would read their markers as Linux's, and so ask for CUDA's packages."""
    facts = {"python_version": python, "python_full_version": f"{python}.0", "os_name": "nt"}
    facts |= {"sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"}
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", "utf-8")
    lists = [setup["options"]["install_requires"], *(setup["options.extras_require"][name] for name in EXTRAS)]
    waiting = [(line, "") for line in "\n".join([*lists, "pytest"]).splitlines() if line]
    seen = set(waiting)
    packages = {}
    while waiting:
        line, extra = waiting.pop()
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate(facts | {"extra": extra}):
            continue
        name = canonicalize_name(wanted.name)
        try:
            here = metadata.distribution(name)
        except metadata.PackageNotFoundError:  # only Windows needs it
            packages[name] = f"{name}{wanted.specifier}"
            continue
        packages[name] = f"{name}=={Version(here.version).public}"
        needs = {(need, each) for need in here.requires or () for each in ("", *wanted.extras)} - seen
        seen |= needs
        waiting += needs
    return sorted(packages.values())


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def move_a_run(windows: Windows) -> None:
    script = "tests/systems/moving.py"
    with tempfile.TemporaryDirectory(prefix="auricle запись ") as folder:
        subprocess.run([sys.executable, script, "begin", folder], cwd=ROOT, check=True)
        windows.run_python(script, "carry_on", windows_path(Path(folder)))
        subprocess.run([sys.executable, script, "finish", folder], cwd=ROOT, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--whole", action="store_true", help="add the slow tests: every recipe, and the doctor")
    parser.add_argument("--python", default="3.13", choices=("3.11", "3.12", "3.13"), help="default: 3.13")
    options, more = parser.parse_known_args()
    if missing := [name for name in ("wine", "ld", "micromamba") if not shutil.which(name)]:
        sys.exit(f"Install {' and '.join(missing)} first. On Debian, the first two are in wine, wine64 and binutils.")
    windows = Windows(options.python)
    marks = [] if options.whole else ["-m", "not slow"]
    with waiting_for(windows.folder.with_name(f"{windows.folder.name}.lock")):
        try:
            windows.set_up()
            windows.run_python("-m", "pytest", "-p", "no:cacheprovider", "--no-skips", "tests/systems", *marks, *more)
            move_a_run(windows)
        except subprocess.CalledProcessError as error:
            sys.exit(str(error))
        finally:
            windows.shut_down()


if __name__ == "__main__":
    main()
