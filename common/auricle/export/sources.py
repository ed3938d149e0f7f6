"""How an export that leaves out frozen weights names the model that has them, and finds it again."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from auricle.export.pretrained import fetch_model
from auricle.files.dependencies import kept_folder, using_copy


def lasting_name(source: str) -> str:
    """One that means the same from any working directory."""
    return os.path.abspath(source) if os.path.exists(source) else source


def describe_source(source: str) -> dict[str, str]:
    """Its name, and where the run's own copy of it lies as seen from the export."""
    return {"name": lasting_name(source), "copy": f"../{kept_folder(source)}"}


@contextmanager
def using_source(export: str, facts: Mapping[str, str]) -> Iterator[str]:
    """Gives the source's name. While the export lies in its run, that name leads to the run's copy."""
    copy = fetch_model(export) / facts["copy"]
    with using_copy(facts["name"], copy if copy.is_dir() else None):
        yield facts["name"]
