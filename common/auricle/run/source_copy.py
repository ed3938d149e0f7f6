"""Each version of the recipe's source that a run has trained with: `recipe/`, then `recipe-2/` and so on."""

import difflib
import itertools
import logging
import shutil
from pathlib import Path

from auricle.config.keys import HISTORY
from auricle.files.atomic import sha256
from auricle.run.folder import Record, RunFolder
from auricle.shipped import source_files

log = logging.getLogger(__name__)

_MOST_SHOWN = 8


def keep_source(run: RunFolder, source: Path, before: Record) -> Record:
    """Copy the source if it is new, and say what changed. `before` is empty for a run that has not begun."""
    name = before.get("source_copy", "recipe")
    now = _digests(source)
    last = run.path / name
    then = before.get("source") or (_digests(last) if before else {})
    if now == then or (not then and source == last.resolve()):
        return Record(source=now, source_copy=name)
    if then:
        name = next(f"recipe-{n}" for n in itertools.count(2) if not (run.path / f"recipe-{n}").exists())
        changed = sorted(file for file in then.keys() | now.keys() if then.get(file) != now.get(file))
        shown = [_describe(file, last, source) for file in changed[:_MOST_SHOWN]]
        shown += [f"{len(changed) - _MOST_SHOWN} more"] if len(changed) > _MOST_SHOWN else []
        log.warning(
            "The recipe's source has changed since the last start: %s. The run goes on with the new version. "
            "That is kept in %s, and the one before in %s.",
            ", ".join(shown),
            run.path / name,
            last,
        )
    with run.outputs.subfolder(name) as staging:
        for file in now:
            (staging / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, staging / file)
    return Record(source=now, source_copy=name)


def _digests(folder: Path) -> dict[str, str]:
    paths = [*source_files(folder), *folder.glob(HISTORY)]
    return {path.relative_to(folder).as_posix(): sha256(path) for path in paths}


def _describe(file: str, old: Path, new: Path) -> str:
    if not (new / file).exists() or not (old / file).exists():
        return f"{file} ({'new' if (new / file).exists() else 'gone'})"
    then, now = ((folder / file).read_text("utf-8", "replace").splitlines() for folder in (old, new))
    marks = [line[0] for line in difflib.unified_diff(then, now, n=0)][2:]
    return f"{file} (+{marks.count('+')} -{marks.count('-')} lines)" if marks else file
