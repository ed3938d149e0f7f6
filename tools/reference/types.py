"""`auricle/declared.py`: the types of the library's keys for mypy, from what `defaults.yaml` says that they accept."""

from auricle.config.document import LIBRARY_DEFAULTS, read_options
from auricle.config.nodes import is_code
from auricle.config.rules import Rule

_TYPES = {"int": "int", "float": "float", "bool": "bool", "text": "str", "model": "str"}
_HEAD = '''"""Written by tools/write_reference.py from `defaults.yaml`. Edit that, and run it."""

from typing import Literal

from auricle.view import View


class Declared(View):
'''


def declared_module() -> str:
    options = read_options(LIBRARY_DEFAULTS, LIBRARY_DEFAULTS.parent)
    plain = {
        key: each.rule for key, each in options.items() if not is_code(each.node) and "object" not in each.rule.kinds
    }
    return _HEAD + "".join(f"    {key}: {_type_of(rule)}\n" for key, rule in plain.items())


def _type_of(rule: Rule) -> str:
    types = []
    words = []
    for kind, *rest in map(str.split, rule.alternatives):
        if kind == "list":
            types.append(f"list[{_TYPES[rest[1]]}]")
        elif kind in _TYPES:
            types.append(_TYPES[kind])
        elif kind != "null":
            words.append(f'"{kind}"')
    literals = [f"Literal[{', '.join(words)}]"] if words else []
    return " | ".join(types + literals + (["None"] if rule.allows("null") else []))
