import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from dgbench.harness.core import ImageFiles
from dgbench.harness.core.errors import ChangedInput
from dgbench.harness.data.cache import decoders
from dgbench.harness.data.cache.decoders import decode_files
from dgbench.harness.readers.images.decoding import UnreadableImage, image_digest
from dgbench.harness.readers.images.framing import Framing

TRUTH = np.random.default_rng(0).integers(256, size=(20, 3, 8, 8), dtype=np.uint8)
ROWS = np.random.default_rng(0).integers(20, size=45).tolist()


@pytest.fixture
def images(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(TRUTH))]
    for path, pixels in zip(paths, TRUTH, strict=True):
        Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
    return ImageFiles(paths, 8), [image_digest(path.read_bytes()) for path in paths]


def test_processes_give_the_files_pixels_in_order(images):
    assert np.array_equal(decode_files(*images, ROWS, 2), TRUTH[ROWS])
    frame = Framing(kept=0.5, squeezed=False, resample="nearest", odd_margin="down")
    middles = TRUTH[ROWS, :, 2:6, 2:6].repeat(2, axis=2).repeat(2, axis=3)
    assert np.array_equal(decode_files(*images, ROWS, 2, frame), middles)


def test_a_changed_or_lost_file_is_named_and_the_processes_go_on(images):
    paths = images[0].paths
    paths[19].write_bytes(paths[0].read_bytes())
    with pytest.raises(ChangedInput, match=r"^\S+19\.png has changed"):
        decode_files(*images, range(20), 2)
    paths[19].unlink()
    with pytest.raises(UnreadableImage, match=r"19\.png: the file is missing"):
        decode_files(*images, range(20), 2)
    assert np.array_equal(decode_files(*images, range(19), 2), TRUTH[:19])


def test_a_killed_process_fails_one_batch_and_is_replaced(images):
    decode_files(*images, ROWS, 2)
    decoders._idle.put(victim := decoders._idle.get_nowait())
    victim.process.kill()
    with pytest.raises(RuntimeError, match="ended with status -9"):
        decode_files(*images, ROWS * 10, 2)
    assert np.array_equal(decode_files(*images, ROWS, 2), TRUTH[ROWS])


@pytest.mark.parametrize(
    "habit", ["", "sys.path.append(pathlib.Path('mine'))", "socket.setdefaulttimeout(30)"]
)
def test_processes_import_no_torch_rerun_no_script_and_end_with_a_killed_parent(
    images, tmp_path, habit
):
    (script := tmp_path / "unguarded.py").write_text(f"""if True:
        import os, pathlib, socket, sys
        {habit}
        from dgbench.harness.core.dataset import ImageFiles
        from dgbench.harness.data.cache.decoders import decode_files
        files = ImageFiles({list(map(str, images[0].paths))}, 8)
        decode_files(files, {images[1]}, range(20), 2)
        print(len(decode_files(files, {images[1]}, range(20), 2)), "torch" in sys.modules)
        sys.stdout.flush()
        os.kill(os.getpid(), 9)
    """)
    # They share the parent's output, so this returns only once all have ended.
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (ended.stdout, ended.stderr) == ("20 False\n", "")
