"""Images with more than 8 bits, from the files to the pixels that a trial gets."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from dgbench.datasets.image_folder import ImageFolder
from dgbench.harness.core import InputError
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import fingerprint, load_examples
from dgbench.harness.readers.images.decoding import read_image

SHADES = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3))
SHADES[:, 0, :2] = [[0], [255]]
NAMES = ["a/x/0", "a/y/0", "b/x/0", "b/y/0"]


def save_grey(file, values):
    Image.fromarray(values[..., 0]).save(file.with_suffix(".tif"))


def save_colour_png(file, values, exif=b""):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
    header += exif and chunk(b"eXIf", exif)
    body = chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    file.with_suffix(".png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body)


def save_tiff(file, values, deflate=False, orientation=1):
    """Pillow writes neither 16-bit colour nor narrow signed integers."""
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    data = zlib.compress(data) if deflate else data
    bands, signed = values.shape[2], values.dtype.kind == "i"
    tags = {256: 8, 257: 8, 258: 8 * values.itemsize, 259: 8 if deflate else 1}
    tags |= {262: 2 if bands == 3 else 1, 273: 8, 274: orientation}
    tags |= {277: bands, 279: len(data), 339: 1 + signed}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    index = struct.pack("<H", len(tags)) + entries + bytes(4)
    file.with_suffix(".tif").write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + index)


def lay_out(root, save, values, **settings):
    for name, image in zip(NAMES, values, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        save(root / name, image)
    return ImageFolder(root=root, image_size=8, **settings)


def pixels(dataset):
    return open_images(load_examples(dataset, 0).inputs, 1)[np.arange(4)].transpose(0, 2, 3, 1)


KINDS = {  # how it is saved, its type and bands, and the values of black and white
    "float": (save_grey, "f4", 1, 100, 4180),
    "small float": (save_grey, "f4", 1, 0, 0.01),
    "signed 32": (save_grey, "i4", 1, -1020, 3060),
    "signed 16": (save_tiff, "i2", 1, -1020, 3060),
    "signed 8": (save_tiff, "i1", 1, -128, 127),
    "12 in 16": (save_grey, "u2", 1, 0, 4080),
    "8 in 32": (save_grey, "i4", 1, 0, 255),
    "colour png": (save_colour_png, "u2", 3, 0, 4080),
    "colour tiff": (save_tiff, "u2", 3, 0, 4080),
    "deflated": (lambda file, values: save_tiff(file, values, deflate=True), "u2", 3, 0, 4080),
}


@pytest.mark.parametrize("limit", ["1", "0"], ids=["cached", "streamed"])
@pytest.mark.parametrize("kind", KINDS)
def test_without_a_range_they_are_refused_and_with_it_read(tmp_path, monkeypatch, kind, limit):
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DGBENCH_CACHE_GB", limit)
    save, dtype, bands, low, high = KINDS[kind]
    values = (low + SHADES[..., :bands] * ((high - low) / 255)).astype(dtype)
    dataset = lay_out(tmp_path / "set", save, values, skip_unreadable=True)
    (error,) = inspect_data(dataset).errors
    assert f"from {low} to {high}" in error and "`pixel_range: [" in error

    ranged = dataset.model_copy(update={"pixel_range": (low, high)})
    assert (pixels(ranged) == SHADES[..., :bands]).all()


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1)])
def test_the_usual_range_needs_no_setting_even_with_a_dark_image(tmp_path, dtype, white):
    shades = SHADES[..., :1].copy()
    shades[0] //= 20
    assert (
        pixels(lay_out(tmp_path, save_grey, (shades * white / 255).astype(dtype))) == shades
    ).all()


def test_a_dim_set_is_read_as_a_viewer_shows_it_with_a_warning(tmp_path):
    dataset = lay_out(tmp_path, save_grey, (SHADES // 5 * 257).astype("u2"))
    assert (pixels(dataset) == SHADES[..., :1] // 5).all()
    assert "`pixel_range: [0, 16383]`" in inspect_data(dataset).warnings[0]


def test_one_dark_image_does_not_stop_a_set_of_8_bit_ones(tmp_path):
    dataset = lay_out(tmp_path, save_grey, SHADES.astype("u1"))
    for number in range(6):
        save_grey(tmp_path / f"a/x/more{number}", (SHADES[0] // (number + 2)).astype("u1"))
    save_grey(tmp_path / "a/x/night", SHADES[0].astype("u2"))
    report = inspect_data(dataset)
    assert not report.errors and "nearly black" in report.warnings[0]


def test_another_range_is_other_data_and_clips_what_lies_outside(tmp_path):
    values = SHADES.astype("u2")
    wide, narrow = (lay_out(tmp_path, save_grey, values, pixel_range=[0, top]) for top in (255, 51))
    assert fingerprint(wide) != fingerprint(narrow)
    assert (pixels(wide) == SHADES[..., :1]).all()
    assert (pixels(narrow) == np.minimum(5 * SHADES[..., :1], 255)).all()


@pytest.mark.parametrize(
    ("scales", "dtype", "settings", "message"),
    [
        ([16] * 4, "u2", {"pixel_range": [-9, 0]}, "would make them all white"),
        ([16] * 4, "u2", {"pixel_range": [0, 65535]}, "4 images come out nearly black"),
        ([16, 16, 257, 257], "u2", {}, "2 images come out nearly black"),
        ([1] * 4, "u1", {"pixel_range": [0, 4095]}, "`pixel_range` has no effect"),
    ],
)
def test_a_range_that_does_not_suit_is_named(tmp_path, scales, dtype, settings, message):
    values = (SHADES * np.reshape(scales, (4, 1, 1, 1))).astype(dtype)
    report = inspect_data(lay_out(tmp_path, save_grey, values, **settings))
    assert message in [*report.errors, *report.warnings][0]


def test_one_file_out_of_range_is_refused_on_its_own(tmp_path):
    values = SHADES[0].astype("f4")
    values[1, 1] = np.nan
    save_grey(tmp_path / "a", values)
    with pytest.raises(InputError, match=r"a\.tif: it has float values from 0 to 255"):
        read_image(tmp_path / "a.tif", 8)
    assert (read_image(tmp_path / "a.tif", 8, (0, 255)) == np.nan_to_num(values[..., 0])).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_colour_is_turned_upright(tmp_path, suffix):
    values, exif = (16 * SHADES[0]).astype("u2"), Image.Exif()
    exif[0x0112] = 6
    if suffix == "png":
        save_colour_png(tmp_path / "a", values, exif.tobytes().removeprefix(b"Exif\0\0"))
    else:
        save_tiff(tmp_path / "a", values, orientation=6)
    read = read_image(tmp_path / f"a.{suffix}", 8, (0, 4080)).transpose(1, 2, 0)
    assert (read == np.rot90(SHADES[0], -1)).all()
