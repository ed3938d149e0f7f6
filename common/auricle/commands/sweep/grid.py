"""From options with several values to the runs that try each combination."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from auricle.errors import InputError
from auricle.seeds import derive_seed

MOST_RUNS = 1000  # as in SLURM's usual limit on an array
_PLAIN_NAME = re.compile(r"[\w+=,.-]{0,99}\w", re.ASCII)


@dataclass(frozen=True)
class Setting:
    """One combination: a value, as typed, for each option that has several."""

    values: Mapping[str, str]

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.values.items()) or "defaults"

    def folder(self, seed: int) -> Path:
        """Within the sweep's. It does not depend on the other runs, so a grid can be given more values later."""
        name = str(self)
        if not _PLAIN_NAME.fullmatch(name):
            name = re.sub(r"[^\w+=,.-]+", "_", name, flags=re.ASCII)[:80] + f"-{derive_seed(name) % 2**32:08x}"
        return Path(name, f"seed={seed}")


class Grid:
    """`fixed` has the options with one value, and `settings` the combinations of the others."""

    def __init__(self, options: Iterable[tuple[str, str | None]], seeds: int) -> None:
        given: dict[str, list[str]] = {}
        for typed, text in options:
            if (key := typed.replace("-", "_")) in given:
                raise InputError(f"--{key} is given twice. Give its values once, as --{key}=a,b.")
            given[key] = _values(key, "True" if text is None else text)
        self.fixed = {key: values[0] for key, values in given.items() if len(values) == 1}
        varied = {key: given[key] for key in sorted(given) if len(given[key]) > 1}
        for key, cure in _NOT_VARIED.items():
            if key in varied:
                raise InputError(f"--{key} cannot have several values. {cure}")
        if (count := seeds * math.prod(map(len, varied.values()))) > MOST_RUNS:
            raise InputError(f"This grid has {count:,} runs, and the limit is {MOST_RUNS:,}. Give fewer values.")
        self.settings = [Setting(dict(zip(varied, values, strict=True))) for values in product(*varied.values())]


_NOT_VARIED = {
    "seed": "Give the first, and their number as --seeds.",
    "output_folder": r"Write a comma in its name as \,.",
    "best_metric": "The runs must be compared by one metric.",
    "best_is": "The runs must be compared by one metric.",
}


def _values(key: str, text: str) -> list[str]:
    """Commas separate them, except within brackets or after a backslash."""
    values = [""]
    depth = 0
    for piece in re.findall(r"\\,|.", text, re.DOTALL):
        depth += (piece in "[{") - (piece in "]}")
        if piece == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += piece[-1]
    if len(values) == 1:
        return values
    values = [value.strip() for value in values]
    if not all(values) or len({value.casefold() for value in values}) < len(values):
        raise InputError(rf"--{key}={text} has an empty or repeated value. Write a comma that is part of one as \,.")
    return values
