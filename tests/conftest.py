import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["HF_HUB_OFFLINE"] = "1"  # tests on real weights take them from the cache, or skip
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For xdist: the tests that share a cluster take longest, so they go first, and together."""
    items.sort(key=lambda item: "cluster" not in item.fixturenames)
    for item in items:
        group = "cluster" if "cluster" in item.fixturenames else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DGBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    """`real_data("pacs")` is that folder under $DGBENCH_DATA; the test skips without it."""

    def find(name):
        root = os.environ.get("DGBENCH_DATA")
        if not root or not Path(root, name).exists():
            pytest.skip(f"needs the real data in $DGBENCH_DATA/{name}")
        return Path(root, name)

    return find


@pytest.fixture(scope="session")
def tiny_text_encoder(tmp_path_factory):
    """The folder of a one-layer BERT that knows a dozen words."""
    transformers = pytest.importorskip("transformers", reason="needs the extra `text`")
    folder = tmp_path_factory.mktemp("encoder")
    vocabulary = "[PAD] [UNK] [CLS] [SEP] [MASK] good bad dull the film book was very and long"
    words = vocabulary.split()
    (folder / "vocab.txt").write_text("\n".join(words))
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=16,
    )
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture
def slab():
    """`slab(methods=[...])` is a study on Slab that trains in a blink, with these keys replaced."""

    def study(**keys):
        train = {"epochs": 2, "batch_size": 128, "lr": 0.1}
        return {
            "datasets": ["slab"],
            "backbones": ["mlp"],
            "methods": ["erm"],
            "train": train,
        } | keys

    return study


@pytest.fixture
def digits():
    """As `slab`, on a few small images."""

    def study(**keys):
        return {
            "datasets": [{"name": "rotated_digits", "objects": 100, "image_size": 8}],
            "backbones": ["small_cnn"],
            "methods": ["erm"],
            "train": {"epochs": 2, "batch_size": 32},
        } | keys

    return study


@pytest.fixture
def train(tmp_path, monkeypatch):
    """`train(study)` runs it in this process, draws no report, and gives the store."""
    from dgbench.harness import run
    from dgbench.harness.results.store import Store

    monkeypatch.setattr("dgbench.harness.commands.run.write_outputs", lambda *_: None)

    def go(study, out="out", **options):
        return Store(run(study, out=tmp_path / out, in_process=True, **options).out)

    return go


@pytest.fixture
def records():
    """`records(store)` lists its records in the order of their ids."""

    def read(store, role="trial"):
        return [store.record(trial, role) for trial in sorted(store.ids(role))]

    return read
