"""One image file as a viewer shows it."""

from pathlib import Path

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image, ImageOps

from dgbench.harness.core.errors import InputError

DECODER = f"1-{PIL.__version__}"  # raise the first number when a file would give other pixels
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")


class UnreadableImage(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def read_image(path: Path, size: int) -> NDArray[np.uint8]:
    """The image upright, on white and in RGB, squeezed to a square: (3, size, size)."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            image.draft(
                None, (2 * size, 2 * size)
            )  # a large JPEG decodes at a fraction of the cost
            shown = _as_rgb(ImageOps.exif_transpose(image))
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise UnreadableImage(path, why_unreadable(path, error)) from error
    square = shown.resize((size, size), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.asarray(square).transpose(2, 0, 1))


def why_unreadable(path: Path, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it is over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    if isinstance(error, FileNotFoundError):
        return "it is a link to a missing file" if path.is_symlink() else "the file is missing"
    if isinstance(error, PIL.UnidentifiedImageError):
        if path.stat().st_size == 0:
            return "the file is empty"
        return f"it is damaged, or in none of the formats {', '.join(FORMATS)}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"it is truncated or damaged ({error})"


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips deep images at 255, which leaves them white.
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        shade = values / (1 if image.mode == "F" else 65535)
        shade[values == image.info.get("transparency", np.nan)] = 1
        image = Image.fromarray(np.rint(255 * shade.clip(0, 1)).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
