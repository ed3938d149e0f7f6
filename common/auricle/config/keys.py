"""What is known of a key besides its type, default and help. It stands in braces at the end of the key's comment.

| in the braces | meaning |
| --- | --- |
| free | It may change on a restart, as it leaves the weights as they would have been. |
| rescores | A finished run scores and exports again when it changes. |
| data | It only says which data to read. An evaluation may change it, and takes a recipe's other keys from the run. |
| scan | `auricle pack` takes it too. |
| added: N | The release that added it. |
| before: X | The value that does what runs did before that. A recipe keeps these in its `history.yaml`. |
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from auricle.config.document import LIBRARY_DEFAULTS, traits_in
from auricle.errors import InputError

HISTORY = "history.yaml"


@dataclass(frozen=True)
class Keys:
    """The keys of the library or of a recipe, by what is known of them."""

    free: frozenset[str] = frozenset()
    rescoring: frozenset[str] = frozenset()
    data: frozenset[str] = frozenset()
    of_scan: tuple[str, ...] = ()
    before: Mapping[str, object] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)  # today's name for each that older runs know by another


@cache
def library_keys() -> Keys:
    return _keys_of(traits_in(LIBRARY_DEFAULTS).items())


def recipe_keys(folder: Path, brain: object) -> Keys:
    """From all its YAMLs, as a run's own does not say, from its history, and from its Brain's attributes."""
    declared: list[tuple[str, Mapping[str, object]]] = []
    for path in folder.glob("hparams/*.yaml"):
        with suppress(InputError):  # a broken file of the user's is reported if it is used
            declared += traits_in(path).items()
    keys = _keys_of(declared)
    history = yaml.safe_load((folder / HISTORY).read_text("utf-8")) if (folder / HISTORY).is_file() else {}
    before = {key: value for release in history.get("added_keys", {}).values() for key, value in release.items()}
    return Keys(
        free=keys.free | set(getattr(brain, "free_keys", ())),
        data=keys.data | set(getattr(brain, "data_keys", ())),
        before={**keys.before, **before, **getattr(brain, "added_keys", {})},
        renamed={**history.get("renamed_keys", {}), **getattr(brain, "renamed_keys", {})},
    )


def _keys_of(declared: Iterable[tuple[str, Mapping[str, object]]]) -> Keys:
    declared = list(declared)

    def having(trait: str) -> list[str]:
        return [key for key, traits in declared if trait in traits]

    return Keys(
        free=frozenset(having("free")),
        rescoring=frozenset(having("rescores")),
        data=frozenset(having("data")),
        of_scan=tuple(having("scan")),
        before={key: traits["before"] for key, traits in declared if "before" in traits},
    )
