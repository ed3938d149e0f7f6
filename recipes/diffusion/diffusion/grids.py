"""Pictures of samples, with real examples beside them to judge them by."""

import math

import numpy as np
from PIL import Image, ImageDraw

REAL_EXAMPLES = "real_examples.npy"  # in the run folder, and not in the export, which may be shared without the data
MOST_SHOWN = 100
_CAPTION_HEIGHT = 24
_GAP = 16


def grid(images: np.ndarray, columns: int, smallest_width: int = 512) -> np.ndarray:
    """[images, channels, height, width] as one colour picture, enlarged by a whole factor."""
    shown = images if images.shape[1] == 3 else images[:, :1].repeat(3, axis=1)
    cells = np.pad(shown, ((0, -len(images) % columns), (0, 0), (1, 1), (1, 1)), constant_values=128)
    _, channels, height, width = cells.shape
    picture = cells.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    factor = max(1, smallest_width // (columns * width))
    return picture.reshape(-1, columns * width, channels).repeat(factor, 0).repeat(factor, 1)


def side_by_side(samples: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The samples on the left, and on the right as many of the real examples, if there are any."""
    columns = math.ceil(math.sqrt(len(samples)))
    panels = {"samples": grid(samples, columns)}
    if len(real):
        panels["real"] = grid(real[: len(samples)], columns)
    height, width, _ = panels["samples"].shape
    picture = Image.new("RGB", (len(panels) * (width + _GAP) - _GAP, _CAPTION_HEIGHT + height), "white")
    for place, (caption, panel) in enumerate(panels.items()):
        left = place * (width + _GAP)
        ImageDraw.Draw(picture).text((left + 2, 2), caption, "black", font_size=16)
        picture.paste(Image.fromarray(panel), (left, _CAPTION_HEIGHT))
    return np.array(picture)
