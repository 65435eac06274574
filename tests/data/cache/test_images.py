import errno
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.harness.core import Dataset, Examples, ImageFiles, InputError
from dgbench.harness.data.cache import decoders, file_digests, images
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.loading import load_examples
from dgbench.harness.readers.images.folders import find_images


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("DGBENCH_CACHE_GB", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def truth():
    return np.random.default_rng(0).integers(256, size=(10, 3, 8, 8), dtype=np.uint8)


@pytest.fixture
def files(tmp_path, truth):
    (tmp_path / "set").mkdir()
    for number, image in enumerate(truth):
        Image.fromarray(image.transpose(1, 2, 0)).save(tmp_path / "set" / f"{number}.png")
    return ImageFiles(find_images(tmp_path / "set"), 8)


@pytest.fixture
def work(monkeypatch):
    """The names of the files that were decoded, and of those that were hashed."""
    seen = {"decoded": [], "hashed": []}

    def watch(module, name, key):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda p, *a: seen[key].append(p.name) or real(p, *a))

    watch(images, "read_image", "decoded")
    watch(decoders, "read_image", "decoded")
    watch(file_digests, "_hash_file", "hashed")
    return seen


@pytest.mark.parametrize("limit", ["1", "0"])
def test_cached_and_streamed_pixels_are_the_files(files, truth, monkeypatch, limit):
    monkeypatch.setenv("DGBENCH_CACHE_GB", limit)
    monkeypatch.setattr(images, "CHUNK", 3)
    source = open_images(files, threads=2)
    assert source.is_cached == (limit != "0")
    for indices in (np.array([7, 0, 7, 3]), np.arange(10), np.arange(0)):
        assert np.array_equal(source[indices], truth[indices])


@pytest.mark.parametrize("limit", ["1", "0"])
def test_files_are_hashed_and_decoded_once(files, work, monkeypatch, limit):
    monkeypatch.setenv("DGBENCH_CACHE_GB", limit)
    open_images(files, 1)
    open_images(files, 1)
    assert len(work["decoded"]) == len(work["hashed"]) == 10


def test_trials_that_start_together_decode_once(files, truth, work):
    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(open_images, [files] * 4, [1] * 4))
    assert len(work["decoded"]) == 10
    assert all(np.array_equal(source[:], truth) for source in sources)


def test_a_copy_of_the_folder_is_not_decoded(files, truth, work, tmp_path):
    open_images(files, 1)
    copy = shutil.copytree(tmp_path / "set", tmp_path / "copy")
    assert np.array_equal(open_images(ImageFiles(find_images(copy), 8), 1)[:], truth)
    assert len(work["decoded"]) == 10


def test_an_edited_file_is_seen_and_alone_is_hashed_again(files, work):
    open_images(files, 1)
    Image.new("RGB", (8, 8), "white").save(files.paths[4])
    assert open_images(files, 1)[:][4].min() == 255
    assert work["hashed"][10:] == ["4.png"]


def test_a_cache_cut_short_is_made_again(files, truth, cache):
    open_images(files, 1)
    for file in [*cache.rglob("*.pixels"), *cache.rglob("*.json")]:
        file.write_bytes(file.read_bytes()[:50])
    assert np.array_equal(open_images(files, 1)[:], truth)


def test_an_older_set_makes_room_and_its_readers_go_on(files, truth, cache, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE_GB", str(3000 / 1e9))
    first = open_images(files, 1)
    assert open_images(ImageFiles(files.paths, 9), 1).is_cached
    assert [file.stat().st_size for file in cache.rglob("*.pixels")] == [10 * 3 * 9 * 9]
    assert np.array_equal(first[:], truth)


def test_bad_cache_settings_are_named(files, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE_GB", "lots")
    with pytest.raises(InputError, match="DGBENCH_CACHE_GB must be a number"):
        open_images(files, 1)
    monkeypatch.setenv("DGBENCH_CACHE", str(files.paths[0]))
    with pytest.raises(OSError, match="Set DGBENCH_CACHE to another folder"):
        open_images(files, 1)


def test_the_walk_ignores_junk_and_follows_links_but_not_loops(tmp_path):
    junk = [".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", "._a.jpg", ".ipynb_checkpoints/a.png"]
    for name in [*junk, "README.md", "b c/é.JPG", "b/a.webp", "../outside/z.tif"]:
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).touch()
    root = tmp_path / "root"
    links = {"link": "../outside", "b/up": "..", "b/top": "../..", "me": "me", "x.png": "b/a.webp"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    found = [path.relative_to(root).as_posix() for path in find_images(root)]
    assert found == ["x.png", "b/a.webp", "b c/é.JPG", "link/z.tif"]


@pytest.mark.parametrize("damaged", ["*.pixels", "*.sums"])
def test_a_damaged_cache_is_found_and_made_again(files, truth, cache, work, damaged):
    open_images(files, 1)
    (file,) = cache.rglob(damaged)
    sound = file.read_bytes()
    file.write_bytes(sound[:20] + bytes(8) + sound[28:])
    assert np.array_equal(open_images(files, 1)[:], truth)
    assert file.read_bytes() == sound and len(work["decoded"]) == 20


def test_threads_that_find_damage_together_repair_it_once(
    files, truth, cache, work, monkeypatch, caplog
):
    source, both = open_images(files, 1), threading.Barrier(2, timeout=60)
    (file,) = cache.rglob("*.pixels")
    with file.open("r+b") as stream:
        stream.write(bytes(8))
    is_sound = source._cached.is_sound
    monkeypatch.setattr(source._cached, "is_sound", lambda i: (is_sound(i), both.wait())[0])
    with ThreadPoolExecutor(2) as loaders:
        first, second = loaders.map(source.__getitem__, [np.array([0, 1]), np.array([2, 0])])
    assert np.array_equal(first, truth[[0, 1]]) and np.array_equal(second, truth[[2, 0]])
    assert caplog.text.count("is damaged") == 1
    assert source.is_cached and len(work["decoded"]) == 20


@pytest.fixture
def planned(files):
    """The files as loading leaves them, with the digests that a trial's id is made from."""

    class Listed(Dataset):
        def load(self, seed):
            return Examples(pd.DataFrame({"domain": ["a"] * 10, "label": "x"}), files)

    return lambda: load_examples(Listed(), 0).inputs


def test_an_edit_after_planning_never_reaches_a_trial(planned, truth, cache):
    files = planned()
    Image.new("RGB", (8, 8), "white").save(files.paths[4])
    assert np.array_equal(open_images(files, 1)[:], truth)
    shutil.rmtree(cache)  # as on a node that has yet to decode them
    with pytest.raises(InputError, match=r"4\.png has changed since"):
        open_images(files, 1)


def test_an_edit_in_the_middle_of_a_streaming_trial_stops_it(planned, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE_GB", "0")
    files = planned()
    source = open_images(files, 1)
    Image.new("RGB", (8, 8), "white").save(files.paths[4])
    with pytest.raises(InputError, match=r"4\.png has changed since"):
        source[np.arange(10)]


def test_the_cache_needs_no_flock(files, truth, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert np.array_equal(open_images(files, 1)[:], truth)
