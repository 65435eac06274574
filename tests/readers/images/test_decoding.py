import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from dgbench.harness.core import InputError
from dgbench.harness.data.cache.images import read_image

ORANGE = (250, 120, 10)


def flat(mode, colour):
    return Image.new(mode, (40, 24), colour)


def palette(**info):
    image = flat("P", 1)
    image.putpalette([0, 0, 0, *ORANGE])
    image.info.update(info)
    return image


def deep(value, dtype):
    return Image.fromarray(np.full((24, 40), value, dtype))


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        ("a.JPG", flat("RGB", ORANGE), ORANGE),
        ("a.webp", flat("RGB", ORANGE), ORANGE),
        ("a.tiff", flat("RGB", ORANGE), ORANGE),
        ("a.bmp", flat("RGB", ORANGE), ORANGE),
        ("é grey.png", flat("L", 90), (90, 90, 90)),
        ("bits.png", flat("1", 1), (255, 255, 255)),
        ("palette.png", palette(), ORANGE),
        ("palette.gif", palette(), ORANGE),
        ("clear palette.png", palette(transparency=1), (255, 255, 255)),
        ("clear.png", flat("RGBA", (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", flat("RGBA", (255, 0, 0, 128)), (255, 127, 127)),
        ("half grey.png", flat("LA", (0, 128)), (127, 127, 127)),
        ("cmyk.jpg", flat("CMYK", (255, 0, 0, 0)), (0, 255, 255)),
        ("cmyk.tif", flat("CMYK", (0, 255, 0, 0)), (255, 0, 255)),
        ("16.png", deep(100 * 257, np.uint16), (100, 100, 100)),
        ("16.pgm", deep(100 * 257, np.uint16), (100, 100, 100)),
        ("16 big-endian.tif", deep(100 * 257, ">u2"), (100, 100, 100)),
        ("float.tif", deep(0.2, np.float32), (51, 51, 51)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_image_is_read_as_a_viewer_shows_it(tmp_path, name, image, shown):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name, 8)
    assert pixels.shape == (3, 8, 8) and pixels.dtype == np.uint8
    assert np.abs(pixels.transpose(1, 2, 0) - np.array(shown)).max() <= 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    stored = np.zeros((64, 96), np.uint8)
    stored[:, :48] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise, which takes the left to the top
    Image.fromarray(stored).convert("RGB").save(tmp_path / f"a.{suffix}", exif=exif)
    pixels = read_image(tmp_path / f"a.{suffix}", 8)
    assert pixels[:, :3].min() > 240 and pixels[:, 5:].max() < 15


def test_the_content_decides_the_format(tmp_path):
    flat("RGB", ORANGE).save(tmp_path / "a.jpg", "PNG")
    assert tuple(read_image(tmp_path / "a.jpg", 8)[:, 0, 0]) == ORANGE


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "gif"])
def test_a_truncated_image_is_refused(tmp_path, suffix):
    file = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype="u1")).save(file)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"a\.{suffix}: .*damaged"):
        read_image(file, 8)


def test_a_billion_pixels_are_refused_from_the_header(tmp_path):
    file = tmp_path / "huge.png"
    flat("L", 0).save(file)
    content = bytearray(file.read_bytes())
    content[16:24] = struct.pack(">II", 40_000, 25_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    file.write_bytes(content)
    with pytest.raises(InputError, match="limit of 178,956,970 pixels"):
        read_image(file, 8)


def test_no_library_speaks_of_a_file_without_naming_it(tmp_path):
    beyond_the_block = struct.pack("<IHHHII", 8, 1, 0x010F, 2, 10**6, 4096)
    flat("RGB", ORANGE).save(
        tmp_path / "a.jpg", exif=b"Exif\0\0II*\0" + beyond_the_block + bytes(4)
    )
    Image.new("L", (120, 120)).save(tmp_path / "large.png")
    Image.effect_noise((64, 64), 90).save(tmp_path / "b.tif", compression="tiff_lzw")
    with (tmp_path / "b.tif").open("r+b") as file:
        file.seek(100)
        file.write(b"\xff" * 400)
    code = """
from pathlib import Path
from dgbench.harness.readers.images.decoding import Image, UnreadableImage, read_image
Image.MAX_IMAGE_PIXELS = 10_000
read_image(Path("a.jpg"), 8), read_image(Path("large.png"), 8)
try:
    read_image(Path("b.tif"), 8)
except UnreadableImage as error:
    print(error)
"""
    # In a process of its own, as pytest replaces the warning filters.
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert ended.stdout.startswith(b"b.tif: it is truncated or damaged")
