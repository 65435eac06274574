"""One image file as a viewer shows it."""

import contextlib
import ctypes
import hashlib
import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, _imaging
from PIL.TiffImagePlugin import BITSPERSAMPLE, EXTRASAMPLES, PLANAR_CONFIGURATION, SAMPLEFORMAT

from dgbench.harness.core.dataset import PixelRange
from dgbench.harness.core.errors import ChangedInput, InputError
from dgbench.harness.readers.images.pixel_ranges import WHITE, Span

DECODER = f"2-{PIL.__version__}"  # raise the first number when a file would give other pixels
FORMATS = tuple(
    name
    for name in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
    if name in Image.registered_extensions().values()  # AVIF came with Pillow 11.3
)
TRUNCATED = "it is truncated; `read_truncated: true` reads such a damaged JPEG as far as it goes"
ORIENTATION = ExifTags.Base.Orientation
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"

Frame: TypeAlias = Callable[[Image.Image, int], Image.Image]  # an RGB image to a square of a side

# Pillow and libtiff speak of damaged tags, large sizes and broken strips, and name no file. A file
# that they cannot read is reported by name. Decoding runs in threads, where `catch_warnings` is not
# safe.
for _category in (UserWarning, Image.DecompressionBombWarning):
    warnings.filterwarnings("ignore", category=_category, module=r"PIL\.")
logging.getLogger("PIL").addHandler(logging.NullHandler())
with contextlib.suppress(AttributeError, OSError):  # where Pillow does not export libtiff's names
    ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)


class UnreadableImage(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class UnscaledImage(UnreadableImage):
    """A sound file that this `pixel_range`, or the lack of one, does not suit."""


class TruncatedImage(UnreadableImage):
    """A JPEG that ends early, with the pixels that it has."""

    def __init__(self, path: Path, pixels: NDArray[np.uint8]) -> None:
        super().__init__(path, TRUNCATED)
        self.pixels = pixels


def read_image(
    path: Path,
    size: int,
    pixel_range: PixelRange | None = None,
    content: str | None = None,
    frame: Frame | None = None,
) -> NDArray[np.uint8]:
    """The image upright, on white and in RGB, framed or else squeezed to a square: (3, size, size).

    With `content`, the bytes that are decoded must have that digest.
    """
    try:
        stored = Path(path).read_bytes()
        if content is not None and image_digest(stored) != content:
            raise changed_image(path)
        try:
            return _square(path, stored, size, pixel_range, frame)
        except OSError:
            if not stored.startswith(JPEG_START):
                raise
            # What Pillow's LOAD_TRUNCATED_IMAGES does, but that switch is for the whole process.
            pixels = _square(path, stored + JPEG_END, size, pixel_range, frame)
            raise TruncatedImage(path, pixels) from None
    except (MemoryError, InputError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise UnreadableImage(path, why_unreadable(path, error)) from error


def value_span(stored: bytes) -> Span | None:
    """Of an image with more than 8 bits. None for any other, and for one that cannot be read."""
    if stored.startswith(JPEG_START):  # Pillow reads only those of 8 bits
        return None
    try:
        return _span(_deep_values(stored)[0]) if _is_deep(_open(stored)) else None
    except MemoryError:
        raise
    except Exception:  # `read_image` says why
        return None


def image_digest(stored: bytes) -> str:
    return hashlib.sha256(stored).hexdigest()[:32]


def changed_image(path: Path) -> ChangedInput:
    return ChangedInput(
        f"{path} has changed since the study was planned. Restore it, or run the study again to "
        "train on the images as they are now."
    )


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


def _square(
    path: Path, stored: bytes, size: int, pixel_range: PixelRange | None, frame: Frame | None
) -> NDArray[np.uint8]:
    image = _open(stored)
    if frame is None:
        image.draft(None, (2 * size, 2 * size))  # a large JPEG decodes at a fraction of the cost
    deep, grey = _is_deep(image), _is_grey(image)
    if deep and not grey and _is_planar(image) and image.tile[0].codec_name == "raw":
        raise UnreadableImage(path, "its 16-bit colours are in separate planes; interleave them")
    if deep and (grey or pixel_range):
        if image.mode == "CMYK" or _tiff_tag(image, EXTRASAMPLES) == (1,):  # premultiplied
            raise UnscaledImage(path, "`pixel_range` needs grey, RGB or plain RGBA")
        shown = _shaded(path, stored, pixel_range)
    else:
        shown = ImageOps.exif_transpose(image)
    if shown.has_transparency_data:
        white = Image.new("RGBA", shown.size, "white")
        shown = Image.alpha_composite(white, shown.convert("RGBA"))
    rgb = shown.convert("RGB")
    square = frame(rgb, size) if frame else rgb.resize((size, size), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.asarray(square).transpose(2, 0, 1))


def _open(stored: bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(stored), formats=FORMATS)


def _is_grey(image: Image.Image) -> bool:
    return len(image.getbands()) == 1


def _tiff_tag(image: Image.Image, tag: int) -> Any:
    return getattr(image, "tag_v2", {}).get(tag)


def _is_planar(image: Image.Image) -> bool:
    return bool(_tiff_tag(image, PLANAR_CONFIGURATION) == 2)


def _is_deep(image: ImageFile.ImageFile) -> bool:
    """From the header: whether the values are anything but 0 to 255."""
    return (
        image.mode[0] in "IF"
        or 2 in (_tiff_tag(image, SAMPLEFORMAT) or ())  # signed
        or 16 in (_tiff_tag(image, BITSPERSAMPLE) or ())
        or (image.format == "PNG" and str(image.tile[0].args).endswith(";16B"))
    )


def _deep_values(stored: bytes) -> tuple[NDArray[Any], Image.Image]:
    """The values as stored, and the image as Pillow reads it; both upright."""
    image = ImageOps.exif_transpose(_open(stored))
    if _is_grey(image):
        values = np.asarray(image)
        return values.view(np.int8) if image.mode == "L" else values, image
    import imagecodecs  # Pillow keeps only 8 bits of a colour

    header = _open(stored)
    decode = imagecodecs.png_decode if header.format == "PNG" else imagecodecs.tiff_decode
    bands = decode(stored) if _is_planar(header) else np.moveaxis(decode(stored), 2, 0)
    colours = [
        Image.fromarray(bands[band]) for band in ((0, 1, 2) if bands[2:].size else (0, 0, 0))
    ]
    for colour in colours:
        colour.getexif()[ORIENTATION] = header.getexif().get(ORIENTATION, 1)
    return np.dstack([np.asarray(ImageOps.exif_transpose(colour)) for colour in colours]), image


def _span(values: NDArray[Any]) -> Span | None:
    finite = values[np.isfinite(values)]
    kind = "float" if values.dtype.kind == "f" else "integer"
    return Span(kind, float(finite.min()), float(finite.max())) if finite.size else None


def _shaded(path: Path, stored: bytes, pixel_range: PixelRange | None) -> Image.Image:
    """In 8 bits. Pillow's own conversion clips at 255, which leaves such images white."""
    values, image = _deep_values(stored)
    span = _span(values)
    if span is None:
        raise UnreadableImage(path, "none of its values is a number")
    if pixel_range is None and span.is_clipped:
        raise UnscaledImage(path, f"it has {span}, which need the dataset's `pixel_range`")
    low, high = pixel_range or (0, WHITE[span.kind])
    with np.errstate(all="ignore"):  # a float image may mark its gaps with the largest number
        shade = np.nan_to_num((values.astype(np.float32) - low) / (high - low)).clip(0, 1)
    if _is_grey(image):
        shade[values == image.info.get("transparency", np.nan)] = 1
    shaded = Image.fromarray(np.rint(255 * shade).astype(np.uint8))
    if image.mode == "RGBA":
        shaded.putalpha(image.getchannel("A"))
    return shaded
