"""The pictures and tables that a recipe wants seen, as files in the run folder."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from auricle.files import staged_file, write_json

MAX_ROWS = 100


def write_png(path: Path, pixels: np.ndarray) -> None:
    """`pixels` are uint8: [height, width], or [height, width, 1 or 3]."""
    from PIL import Image

    with staged_file(path) as file:
        Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(file, "PNG")


def save_image(folder: Path, name: str, step: int, pixels: np.ndarray) -> None:
    write_png(folder / "images" / f"{_stem(name)}-{step:08d}.png", pixels)


def save_table(folder: Path, name: str, step: int, rows: Iterable[Mapping[str, Any]]) -> None:
    """Only a name's latest table is kept, and only its first rows."""
    shown = [
        {key: each.item() if hasattr(each, "item") else each for key, each in row.items()}
        for row in islice(rows, MAX_ROWS)
    ]
    content = {"name": name, "step": step, "rows": shown}
    write_json(folder / "tables" / f"{_stem(name)}.json", content)


def _stem(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")[:50]
