"""Keys that change nothing, because nothing reads them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from auricle.config.document import LIBRARY_DEFAULTS, keys_in
from auricle.config.nodes import descend, references
from auricle.config.settings import Settings, nearest
from auricle.shipped import shipped_yamls


class Unread(NamedTuple):
    message: str
    is_mistake: bool  # it stands for a real key, and is not one that the recipe itself declares
    is_suspect: bool  # worth saying before the run has had the time to read it


def unread_keys(settings: Settings, read: Iterable[str]) -> list[Unread]:
    """Those of the user's keys that were not read, and that no object which was read refers to."""
    used = _with_what_they_use(settings, read)
    usual = _usual_keys(settings)
    found = []
    recipe_hparams = settings.recipe_folder / "hparams"
    is_copy = not any(path.parent == recipe_hparams for paths in shipped_yamls().values() for path in paths)
    files = [path.resolve() for path in settings.files]
    declared = {
        key for path in recipe_hparams.glob("*.yaml") if is_copy and path.resolve() in files for key in keys_in(path)
    }
    for key, option in settings.options.items():
        is_own_layer = option.set_in.resolve().parent != recipe_hparams and option.set_in not in (
            LIBRARY_DEFAULTS,
            settings.files[0],
        )
        if key in used or (key in usual and not (key in settings.overridden or is_own_layer)):
            continue
        if key in usual:
            found.append(Unread(f"{option.origin}: {key} has no effect with these settings.", False, False))
            continue
        is_like_another = bool(nearest(key, used, cutoff=0.8))
        message = f"{option.origin}: nothing reads the key '{key}'.{nearest(key, used, cutoff=0.5)}"
        found.append(Unread(message, is_like_another and key not in declared, is_like_another or key not in declared))
    return found


def _with_what_they_use(settings: Settings, read: Iterable[str]) -> set[str]:
    nodes = {key: option.node for key, option in settings.options.items()}
    uses = Counter(id(part) for node in nodes.values() for part in descend(node))
    used = set(read) & nodes.keys()
    used |= {key for key, node in nodes.items() if node.tag.startswith("!apply:")}  # it may be there for its effect
    used |= {key for key, node in nodes.items() if uses[id(node)] > 1}  # through a YAML anchor
    while more := {name for key in used for name in references(nodes[key])} - used:
        used |= more
    return used


def _usual_keys(settings: Settings) -> set[str]:
    """Those of the library, and of the shipped recipe that this one is or was copied from."""
    bases = [paths[0] for paths in shipped_yamls().values()]
    related = [base for base in bases if (settings.recipe_folder / "hparams" / base.name).is_file()]
    return {key for path in (LIBRARY_DEFAULTS, *related) for key in keys_in(path)}
