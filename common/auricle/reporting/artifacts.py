"""The pictures, tables and sounds that a recipe wants seen, as files in the run folder."""

import io
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from auricle.files.atomic import staged_file
from auricle.files.ownership import Outputs
from auricle.systems import portable_name

MAX_ROWS = 100


def png_bytes(pixels: np.ndarray) -> bytes:
    """`pixels` are uint8: [height, width], or [height, width, 1 or 3]."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(file, "PNG")
    return file.getvalue()


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write `png_bytes` of the pixels, whole or not at all."""
    with staged_file(path) as file:
        file.write(png_bytes(pixels))


def save_image(outputs: Outputs, name: str, step: int, pixels: np.ndarray) -> None:
    with outputs.file(f"images/{_stem(name)}-{step:08d}.png") as file:
        file.write(png_bytes(pixels))


def save_table(outputs: Outputs, name: str, step: int, rows: Iterable[Mapping[str, object]]) -> None:
    """Only a name's latest table is kept, and only its first rows."""
    shown = [{key: _plain(cell) for key, cell in row.items()} for row in islice(rows, MAX_ROWS)]
    outputs.write_json(f"tables/{_stem(name)}.json", {"name": name, "step": step, "rows": shown})


def save_sounds(outputs: Outputs, name: str, step: int, cards: Iterable[Mapping[str, object]]) -> None:
    """Show these, each a `sound_card`, in the report. Only a name's latest are kept."""
    outputs.write_json(f"sounds/{_stem(name)}.json", {"name": name, "step": step, "cards": list(cards)})


def _plain(cell: object) -> object:
    return cell.item() if hasattr(cell, "item") else cell


def _stem(name: str) -> str:
    return portable_name(re.sub(r"\W+", "_", name.lower()).strip("_")[:50])
