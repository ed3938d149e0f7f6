#!/usr/bin/env python3
"""Gather Auricle and the wheels that a Linux machine with torch, but no network, lacks for it.

  there:  python -m pip list --format=freeze > there.txt
  here:   python tools/offline_bundle.py bundle --python 3.12 --have_file there.txt --extras onnx llm diffusion
  there:  python -m pip install --no-index --find-links bundle/wheels 'auricle[onnx,llm,diffusion]'
     or:  sh bundle/measure.sh    to run the doctor and the benchmarks

torch and torchaudio are never gathered: they must suit that machine's driver, and each other.
"""

import argparse
import configparser
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

import auricle
from auricle.files import Outputs, read_lines
from auricle.inference import add_shared_options

ROOT = Path(__file__).resolve().parent.parent
MIB = 2**20
NEVER_GATHERED = ("torch", "torchaudio")
Installed = dict[str, str | None]  # versions by name, where they are known


@dataclass(frozen=True)
class Target:
    python: str
    machine: str = "x86_64"
    glibc: int = 28  # the minor version

    def needs(self, requirement: Requirement, extras: Iterable[str] = ()) -> bool:
        facts = {"python_version": self.python, "python_full_version": f"{self.python}.0", "os_name": "posix"}
        facts |= {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": self.machine}
        marker = requirement.marker
        return marker is None or any(marker.evaluate(facts | {"extra": extra}) for extra in ("", *extras))

    def pip_options(self) -> list[str]:
        """pip matches these tags exactly, so each older glibc is named."""
        tags = [*(f"manylinux_2_{minor}" for minor in range(self.glibc, 4, -1)), "manylinux2014", "manylinux1"]
        platforms = [f"--platform={tag}_{self.machine}" for tag in tags]
        return [f"--python-version={self.python}", "--implementation=cp", "--only-binary=:all:", *platforms]


def read_setup() -> tuple[list[str], dict[str, list[str]]]:
    """Auricle's requirements, and those of each extra."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = {name: lines.strip().splitlines() for name, lines in setup["options.extras_require"].items()}
    return setup["options"]["install_requires"].strip().splitlines(), extras


def read_installed(lines: Iterable[str], target: Target) -> Installed:
    """From NAME or NAME==VERSION. What a package needs is there too, as far as this environment can tell."""
    installed: Installed = dict.fromkeys(NEVER_GATHERED)
    for line in (each.strip() for each in lines):
        if not line or line.startswith(("#", "-")):
            continue
        try:
            named = Requirement(line)
        except InvalidRequirement:
            raise auricle.InputError(
                f"'{line}' is not NAME or NAME==VERSION. Use the output of `pip list --format=freeze`."
            ) from None
        version = next((each.version for each in named.specifier if each.operator == "=="), None)
        installed[canonicalize_name(named.name)] = version
    waiting = list(installed)
    while waiting:
        with suppress(metadata.PackageNotFoundError):
            needed = [Requirement(line) for line in metadata.requires(waiting.pop()) or ()]
            new = {canonicalize_name(each.name) for each in needed if target.needs(each)} - installed.keys()
            installed |= dict.fromkeys(new)
            waiting += new
    return installed


def gather(
    requirements: Iterable[str], installed: Installed, target: Target, fetch: Callable[[str], Path]
) -> dict[str, Path]:
    """The wheels by name. pip's own resolver cannot leave out what another machine has, so this walks the needs."""
    wheels: dict[str, Path] = {}
    bounds: dict[str, SpecifierSet] = {}
    walked: set[tuple[Path, frozenset[str]]] = set()
    waiting = [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop(0)
        name = canonicalize_name(wanted.name)
        bounds[name] = bounds.get(name, SpecifierSet()) & wanted.specifier
        if _is_satisfied(name, bounds[name], installed):
            continue
        if name not in wheels or not bounds[name].contains(parse_wheel_filename(wheels[name].name)[1], True):
            wheels[name] = fetch(f"{name}{bounds[name]}")
        if (key := (wheels[name], frozenset(wanted.extras))) not in walked:
            walked.add(key)
            waiting += [each for each in _needs_of(wheels[name]) if target.needs(each, wanted.extras)]
    return wheels


def _is_satisfied(name: str, bounds: SpecifierSet, installed: Installed) -> bool:
    if name not in installed:
        return False
    version = installed[name]
    if version is None or bounds.contains(version, prereleases=True):
        return True
    if name in NEVER_GATHERED:
        raise auricle.InputError(f"That machine has {name} {version}, and {name}{bounds} is needed. Upgrade it there.")
    return False


def _needs_of(wheel: Path) -> Iterator[Requirement]:
    with ZipFile(wheel) as archive:
        name = next(each for each in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", each))
        header = archive.read(name).decode().replace("\r\n", "\n").partition("\n\n")[0]
    return map(Requirement, re.findall(r"^Requires-Dist: *(.+)$", header, re.MULTILINE))


def download(requirement: str, target: Target, scratch: Path) -> Path:
    """A package that is only published as source is built here, which serves if it is pure Python."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    complaint = _pip("download", f"--dest={folder}", *target.pip_options(), requirement)
    if complaint:
        _pip("wheel", f"--wheel-dir={folder}", requirement)
    for wheel in folder.glob("*-none-any.whl" if complaint else "*.whl"):
        return wheel
    raise auricle.InputError(
        f"There is no wheel of {requirement} for Python {target.python} on {target.machine}. If that machine has it, "
        f"name it in --have. Otherwise check the network, --python and --glibc. pip said: {complaint}"
    )


def build_auricle(scratch: Path) -> Path:
    """From a copy, as a build in the checkout would take in the leftovers of earlier ones."""
    source = scratch / "auricle"
    for name in ("common", "recipes"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("*.egg-info", "__py*", "results"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if complaint := _pip("wheel", f"--wheel-dir={scratch}", str(source)):
        raise auricle.InputError(f"Auricle's own wheel could not be built. Check the network. pip said: {complaint}")
    return next(scratch.glob("auricle-*.whl"))


def write_bundle(outputs: Outputs, wheels: Iterable[Path]) -> None:
    with outputs.subfolder("wheels") as staging:
        for wheel in wheels:
            shutil.copy(wheel, staging)
    with outputs.subfolder("benchmarks") as staging:
        shutil.copytree(ROOT / "benchmarks", staging, ignore=shutil.ignore_patterns("__py*"), dirs_exist_ok=True)
    outputs.write_text("measure.sh", (ROOT / "tools/measure.sh").read_text("utf-8"))


def _pip(command: str, *arguments: str) -> str | None:
    """Returns pip's last line if it failed."""
    done = subprocess.run(
        [sys.executable, "-m", "pip", command, "--no-deps", *arguments], capture_output=True, text=True, check=False
    )
    return done.stderr.strip().rpartition("\n")[2] or "nothing" if done.returncode else None


def parse_options(extras: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the wheels go into its wheels/")
    parser.add_argument("--python", required=True, help="that machine's version, such as 3.12")
    parser.add_argument("--machine", choices=["x86_64", "aarch64"], default="x86_64", help="default: x86_64")
    parser.add_argument("--glibc", default="2.28", help="that machine's, as `ldd --version` says (default: 2.28)")
    parser.add_argument("--have", nargs="+", default=[], metavar="NAME[==VERSION]", help="what it has already")
    parser.add_argument("--have_file", type=Path, help="the same, from `pip list --format=freeze` there")
    parser.add_argument("--extras", nargs="+", default=[], choices=list(extras), help="of Auricle, to gather too")
    parser.add_argument("--max_mib", type=float, help="fail if the wheels come to more")
    add_shared_options(parser, "overwrite")
    options = parser.parse_args()
    if not re.fullmatch(r"3\.\d+", options.python) or int(options.python[2:]) < 11:
        raise auricle.InputError(f"--python must be 3.11 or later, written as in 3.12, not '{options.python}'.")
    if not re.fullmatch(r"2\.\d\d", options.glibc):
        raise auricle.InputError(f"--glibc must be written as in 2.28, not '{options.glibc}'.")
    if options.have_file and not options.have_file.is_file():
        raise auricle.InputError(f"There is no file {options.have_file}. Write it with `pip list --format=freeze`.")
    return options


def main() -> None:
    requirements, extras = read_setup()
    options = parse_options(extras)
    requirements += [line for name in options.extras for line in extras[name]]
    target = Target(options.python, options.machine, int(options.glibc[2:]))
    installed = read_installed([*options.have, *(read_lines(options.have_file) if options.have_file else ())], target)

    with tempfile.TemporaryDirectory() as scratch:
        gathered = gather(requirements, installed, target, lambda wanted: download(wanted, target, Path(scratch)))
        sizes = {wheel: wheel.stat().st_size / MIB for wheel in (*gathered.values(), build_auricle(Path(scratch)))}
        for wheel in sorted(sizes, key=sizes.__getitem__, reverse=True):
            print(f"{sizes[wheel]:7.1f} MiB  {wheel.name}")
        total = sum(sizes.values())
        if options.max_mib is not None and total > options.max_mib:
            raise auricle.InputError(
                f"The wheels come to {total:.1f} MiB, and --max_mib is {options.max_mib:g}. Name more of what that "
                "machine has in --have, or take fewer --extras."
            )
        write_bundle(Outputs(options.folder, options.overwrite), sizes)
    package = f"'auricle[{','.join(options.extras)}]'" if options.extras else "auricle"
    print(f"{total:7.1f} MiB in {len(sizes)} wheels. On that machine, run:")
    print(f"  python -m pip install --no-index --find-links {options.folder / 'wheels'} {package}")
    print(f"Or, to check and time that machine:\n  sh {options.folder / 'measure.sh'}")


if __name__ == "__main__":
    auricle.run_script(main)
