import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DGBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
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
