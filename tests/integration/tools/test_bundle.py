"""Which wheels the offline bundle takes, from an index that is made up here."""

import runpy
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from auricle import InputError
from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "tools/offline_bundle.py"))
Target, gather, read_installed = SCRIPT["Target"], SCRIPT["gather"], SCRIPT["read_installed"]

_INDEX = {
    "top": {"1.0": ["shared", "torch>=2", 'old; python_version < "3.12"', 'optional; extra == "more"']},
    "strict": {"1.0": ["shared<2"]},
    "shared": {"2.0": [], "1.0": []},
    "old": {"1.0": []},
    "optional": {"1.0": []},
}


@pytest.fixture
def bundled(tmp_path):
    def fetch(line):
        wanted = Requirement(line)
        version = next(iter(wanted.specifier.filter(_INDEX[wanted.name])))
        with ZipFile(path := tmp_path / f"{wanted.name}-{version}-py3-none-any.whl", "w") as wheel:
            needs = "".join(f"Requires-Dist: {need}\n" for need in _INDEX[wanted.name][version])
            wheel.writestr(f"{wanted.name}-{version}.dist-info/METADATA", f"Name: {wanted.name}\n{needs}")
        return path

    def names(requirements, have=(), python="3.12"):
        wheels = gather(requirements, read_installed(have, Target(python)), Target(python), fetch)
        return {wheel.name.partition("-py3")[0] for wheel in wheels.values()}

    return names


def test_it_takes_what_that_python_needs_and_never_torch(bundled):
    assert bundled(["top"]) == {"top-1.0", "shared-2.0"}
    assert bundled(["top[more]"], python="3.11") == {"top-1.0", "shared-2.0", "old-1.0", "optional-1.0"}
    assert bundled(["top", "shared", "strict"]) == {"top-1.0", "strict-1.0", "shared-1.0"}


def test_it_leaves_out_what_is_there_in_a_version_that_will_do(bundled):
    assert bundled(["strict"], have=["Shared==1.5"]) == {"strict-1.0"}
    assert bundled(["strict"], have=["shared==2.0"]) == {"strict-1.0", "shared-1.0"}
    with pytest.raises(InputError, match=r"has torch 1\.13"):
        bundled(["top"], have=["torch==1.13"])
