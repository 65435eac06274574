import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.data.cache.features import BLOCK, KEY, FeatureCache

RECORD = 16 + 5 * 4 + 4  # bytes


def examples(count):
    rng = np.random.default_rng(0)
    keys = rng.integers(256, size=(count, 16), dtype=np.uint8)
    keys[::2, -1] = 0  # NumPy drops a string's trailing zeros
    return keys.view(KEY).ravel(), rng.normal(size=(count, 5)).astype(np.float32)


def complete(cache, keys, features):
    """Adds what is absent, and gives its places."""
    with cache.filling():
        places = cache.lacks(keys)
        cache.add(keys[places], features[places])
    return places.tolist()


def test_features_are_found_by_key_in_any_order(tmp_path):
    keys, features = examples(2 * BLOCK + 7)
    cache = FeatureCache("recipe", tmp_path)
    complete(cache, keys[:-3:2], features[:-3:2])
    found, vectors = cache.read(keys[::-1])
    assert found.tolist() == keys[:-3:2][::-1].tolist()
    assert np.array_equal(vectors, features[:-3:2][::-1])
    complete(cache, keys, features)
    assert np.array_equal(cache.read(keys)[1], features)
    assert isinstance(cache.vectors().base.base, np.memmap) and not cache.vectors().flags.writeable
    assert FeatureCache("another", tmp_path).find(keys[:2]).tolist() == [-1, -1]


def test_equal_examples_are_asked_for_once(tmp_path):
    keys, _ = examples(3)
    assert FeatureCache("recipe", tmp_path).lacks(keys[[2, 0, 2, 1, 0]]).tolist() == [0, 1, 3]


@given(st.integers(0, 20 * RECORD), st.integers(0, 20 * RECORD), st.integers(0, 3 * RECORD))
def test_damage_costs_the_records_that_it_touches_and_no_others(length, start, zeros):
    keys, features = examples(20)
    with tempfile.TemporaryDirectory() as folder:
        cache = FeatureCache("recipe", Path(folder))
        complete(cache, keys, features)
        (file,) = Path(folder).glob("*.features")
        whole = file.read_bytes()
        damaged = (whole[:start] + bytes(zeros) + whole[start + zeros :])[:length]
        file.write_bytes(damaged)

        spans = [slice(n * RECORD, (n + 1) * RECORD) for n in range(20)]
        touched = [n for n, span in enumerate(spans) if damaged[span] != whole[span]]
        assert complete(cache, keys, features) == touched
        assert np.array_equal(cache.read(keys)[1], features)


def test_processes_that_fill_together_add_each_example_once(tmp_path):
    keys, features = examples(50)
    with ThreadPoolExecutor(4) as pool:
        added = pool.map(
            lambda _: complete(FeatureCache("recipe", tmp_path), keys, features), range(4)
        )
        assert sorted(map(len, added)) == [0, 0, 0, 50]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"feature cache in .*file.* DGBENCH_CACHE"):
        complete(FeatureCache("recipe", tmp_path / "file" / "features"), *examples(1))
