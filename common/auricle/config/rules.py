"""What a key accepts: the brackets that start its comment, or else the type of its default."""

import math
import operator
import re
from dataclasses import dataclass
from typing import TypeGuard

_INTEGER = re.compile(r"[-+]?\d[\d_]*")
_FLOAT = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NULLS = ("null", "none", "~", "")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUND = rf"[<>]=? ?{_FLOAT.pattern}"
_SCALAR = rf"(int|float)( {_BOUND}(, ?{_BOUND})*)?|bool|text"
_KIND = re.compile(rf"{_SCALAR}|model|object|list( of ({_SCALAR}))?")
_WORD = re.compile(r"[^\s|]+")
_IN_WORDS = {
    "list": "a list",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "model": "a folder or hub name",
}


def guess_value(text: str) -> object:
    """An unquoted scalar as people mean it: `1e-4` is a number, and `007` is not."""
    if text.lower() in _NULLS:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.match(r"[-+]?0\d", text) or not _FLOAT.fullmatch(text) or re.search(r"_(?!\d)", text):
        return text
    return int(text) if _INTEGER.fullmatch(text) else float(text)


@dataclass(frozen=True)
class Rule:
    """Alternatives such as `auto`, `int >= 1` or `text`. No alternatives means that anything goes."""

    alternatives: tuple[str, ...] = ()

    @classmethod
    def stated_by(cls, comment: str) -> "Rule | None":
        """None for an ordinary comment, such as `[see paper]` or `[Hz]`."""
        brackets = re.match(r"\[([^\]]+)\]", comment)
        parts = tuple(part.strip() for part in brackets[1].split("|")) if brackets else ()
        if not all(_KIND.fullmatch(part) or _WORD.fullmatch(part) for part in parts):
            return None
        return cls(parts) if len(parts) > 1 or any(map(_KIND.fullmatch, parts)) else None

    @classmethod
    def of_type(cls, default: object) -> "Rule":
        kinds = {bool: "bool", int: "int", float: "float", str: "text", list: "list"}
        return cls((kinds[type(default)],) if type(default) in kinds else ())

    @property
    def kinds(self) -> set[str]:
        return {alternative.partition(" ")[0] for alternative in self.alternatives}

    def or_null(self) -> "Rule":
        return self if self.allows("null") else Rule((*self.alternatives, "null"))

    def allows(self, kind: str) -> bool:
        return kind in self.kinds or not self.alternatives

    def admits(self, value: object) -> bool:
        """For a value that YAML has already made a number, a list or text."""
        if isinstance(value, list):
            items = [Rule((each[8:],)) for each in self.alternatives if each.startswith("list of ")]
            return all(map(items[0].admits, value)) if items else self.allows("list") or self.allows("object")
        if isinstance(value, dict):
            return self.allows("object") or "list" in self.alternatives
        try:
            self.parse("null" if value is None else str(value))
        except ValueError:
            return False
        return True

    def parse(self, text: str, quoted: bool = False) -> object:
        """The value that `text` stands for. Raises ValueError if no alternative takes it."""
        if not self.alternatives:
            return text if quoted else guess_value(text)
        if "null" in self.alternatives and text.lower() in _NULLS and not (quoted and text):
            return None
        for alternative in self.alternatives:
            kind, _, bounds = alternative.partition(" ")
            if kind in ("int", "float"):
                number = guess_value(re.sub(r"^0+(?=\d)", "", text.strip()))
                if _is_number(number, kind) and _within(number, bounds):
                    return int(number) if kind == "int" else float(number)
            elif kind == "bool":
                if text.lower() in _BOOLEANS:
                    return _BOOLEANS[text.lower()]
            elif kind in ("text", "model"):
                return text
            elif kind not in ("null", "list", "object") and text.lower() == kind.lower():
                return guess_value(kind) if _FLOAT.fullmatch(kind) else kind
        raise ValueError(text)

    def __str__(self) -> str:
        spelt = (
            each.replace("of int", "of whole numbers").replace("of float", "of numbers") for each in self.alternatives
        )
        parts = (alternative.partition(" ") for alternative in spelt)
        return " or ".join(f"{_IN_WORDS.get(kind, kind)} {bounds}".strip() for kind, _, bounds in parts)


def _is_number(value: object, kind: str) -> TypeGuard[float]:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return abs(value) < 1e300 and (kind == "float" or value == math.floor(value))


def _within(number: float, bounds: str) -> bool:
    pairs = re.findall(r"([<>]=?) ?([^,]+)", bounds)
    return all(_COMPARISONS[sign](number, float(limit)) for sign, limit in pairs)
