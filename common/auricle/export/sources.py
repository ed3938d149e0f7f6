"""How an export that leaves out frozen weights names the model that has them, and finds it again."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from auricle.export.pretrained import fetch_model
from auricle.files.dependencies import kept_folder, present_run, using_copy
from auricle.files.privacy import shareable_path


def lasting_name(source: str) -> str:
    """A hub name, or the way to a folder from the run's export. A whole path would tell of the user's folders."""
    run = present_run()
    if not os.path.exists(source):
        return source
    return shareable_path(os.path.abspath(source), run / "export") if run else os.path.abspath(source)


def describe_source(source: str) -> dict[str, str]:
    """Its name, and where the run's own copy of it lies as seen from the export."""
    return {"name": lasting_name(source), "copy": f"../{kept_folder(source)}"}


@contextmanager
def using_source(export: str, facts: Mapping[str, str]) -> Iterator[str]:
    """Gives the source's name. While the export lies in its run, that name leads to the run's copy.

    Elsewhere, a source that is a folder may also lie beside the export.
    """
    name = facts["name"]
    if name.startswith("../"):
        given = Path(export).resolve()  # and not a run's copy of it, from where the way leads elsewhere
        folder = given if given.name == "export" or (given / "config.json").is_file() else given / "export"
        places = (os.path.normpath(folder / name), str(folder.with_name(Path(name).name)))
        name = next((place for place in places if os.path.exists(place) and place != str(folder)), places[0])
    copy = fetch_model(export) / facts["copy"]
    with using_copy(name, copy if copy.is_dir() else None):
        yield name
