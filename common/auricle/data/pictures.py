"""Picture files as 8-bit arrays."""

import re

import numpy as np

from auricle.errors import AudioError

_PICTURE = re.compile(r".*\.(png|jpe?g|bmp|gif|tiff?|webp|p[gp]m)", re.IGNORECASE)


def is_picture(path: str) -> bool:
    """Whether a file is named like a picture."""
    return bool(_PICTURE.fullmatch(path))


def read_picture(path: str, shape: tuple[int, ...]) -> np.ndarray:
    """Scaled, and cropped about its centre, to `shape`: [1 or 3 channels, height, width]."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode == "F":
                raise ValueError("its pixels are floats; save it with 8 bits")
            if picture.mode.startswith("I"):  # converting 16 bits would clip them
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            if picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
            picture = ImageOps.fit(picture.convert("L" if shape[0] == 1 else "RGB"), (shape[2], shape[1]))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise AudioError("not a picture", str(error)[:200]) from None
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1).copy()
