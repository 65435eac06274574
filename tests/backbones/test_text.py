import json
import shutil

import pandas as pd
import pytest
import safetensors.torch
import torch
from huggingface_hub import try_to_load_from_cache
from torch.nn import functional as F

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.networks import build_trunk
from dgbench.harness.backbones.resolving import resolve_backbone
from dgbench.harness.backbones.text import TextModels
from dgbench.harness.backbones.text_coverage import unread_text
from dgbench.harness.core import Backbone, InputError, Texts
from dgbench.harness.identity.backbones import backbone_identity


def tokenize(texts, name):
    return TextModels(Backbone(name=name)).tokenize(texts)


def family(name, pairs=False, **settings):
    backbone = resolve_backbone(Backbone(name=str(name), **settings), "text", text_pairs=pairs)
    return family_of(backbone, "text")


def features(name, *columns, frozen=True):
    own = family(name, len(columns) == 2, frozen=frozen)
    tokens = own.tokenize(Texts(pd.DataFrame(dict(enumerate(columns))), max_tokens=12))
    trunk = build_trunk(own.backbone, "text", tokens.shape[1:])
    vectors = trunk(torch.tensor(tokens))
    assert vectors.shape[1] == trunk.n_features
    return vectors


@torch.no_grad()
def states(transformers, name, text):
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(name)(**tokens).last_hidden_state[0]


@pytest.fixture
def sentence_model(tiny_text_encoder, tmp_path):
    """Lays the encoder out as sentence-transformers saves it."""

    def make(pooling, after=(), prompt=None):
        folder = shutil.copytree(tiny_text_encoder, tmp_path / "sentences")
        kinds = ["Transformer", "Pooling", *after]
        modules = [
            {"path": f"{n}_{kind}" if n else "", "type": f"sentence_transformers.models.{kind}"}
            for n, kind in enumerate(kinds)
        ]
        files = {"modules.json": modules, "1_Pooling/config.json": pooling}
        if prompt:
            prompts = {
                "prompts": {"topic": prompt, "other": "bad "},
                "default_prompt_name": "topic",
            }
            files["config_sentence_transformers.json"] = prompts
        if "Dense" in after:
            files["2_Dense/config.json"] = {"in_features": 16, "out_features": 5}
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        return folder

    return make


def test_pairs_are_tokenized_and_padded_on_the_right(tiny_text_encoder):
    frame = pd.DataFrame({"first": ["Good film", "bad"], "second": ["zebra", "dull"]})
    assert tokenize(Texts(frame), str(tiny_text_encoder)).tolist() == [
        [[2, 5, 9, 3, 1, 3], [1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1]],
        [[2, 6, 3, 7, 3, 0], [1, 1, 1, 1, 1, 0], [0, 0, 0, 1, 1, 0]],
    ]


@pytest.mark.parametrize(("max_tokens", "length"), [(8, 8), (128, 16)])
def test_long_texts_are_cut_to_the_setting_or_the_encoder(tiny_text_encoder, max_tokens, length):
    texts = Texts(pd.DataFrame({"text": ["very " * 50]}), max_tokens)
    assert tokenize(texts, str(tiny_text_encoder)).shape == (1, 3, length)


@pytest.mark.parametrize("pairs", [False, True])
def test_every_word_of_a_long_text_reaches_a_frozen_encoder(tiny_text_encoder, pairs):
    words = [["very"] * 45 for _ in range(46)]
    for place in range(45):
        words[place][place] = "good"
    parts = [slice(20), slice(20, None)] if pairs else [slice(None)]
    vectors = features(tiny_text_encoder, *([" ".join(w[part]) for w in words] for part in parts))
    assert ((vectors[:-1] - vectors[-1]).norm(dim=1) > 1e-3).all()


def test_a_long_text_is_the_mean_of_its_windows_in_any_batch(transformers, tiny_text_encoder):
    halves = ["good film " * 5, "very dull " * 5]  # the encoder takes 16 tokens
    own = [states(transformers, tiny_text_encoder, t).mean(0) for t in [*halves, "good", ""]]
    expected = torch.stack([(own[0] + own[1]) / 2, *own[2:]])
    torch.testing.assert_close(features(tiny_text_encoder, ["".join(halves), "good", ""]), expected)


def test_a_decoder_reads_past_its_positions(transformers, tiny_gpt2):
    expected = states(transformers, tiny_gpt2, "a" * 15).mean(0)
    torch.testing.assert_close(features(tiny_gpt2, ["a" * 45, ""])[0], expected)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode": "weightedmean"}, lambda s: torch.arange(1.0, 6) @ s / 15),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda s: s[2:].mean(0)),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: torch.cat([s.amax(0), s.sum(0) / 5**0.5]),
        ),
    ],
)
def test_a_sentence_model_has_its_prompt_and_pooling(transformers, sentence_model, pooling, pool):
    folder = sentence_model(pooling, prompt="very ")
    expected = pool(states(transformers, folder, "very good film"))
    torch.testing.assert_close(features(folder, ["good film", "the film was long"])[0], expected)


def test_dense_layers_and_normalising_follow_the_pooling(transformers, sentence_model):
    folder, ids = sentence_model({"pooling_mode": "cls"}, ["Dense", "Normalize"]), []
    for _ in range(2):
        dense = torch.nn.ModuleDict({"linear": torch.nn.Linear(16, 5)})
        safetensors.torch.save_model(dense, folder / "2_Dense/model.safetensors")
        ids.append(backbone_identity(family(folder).backbone))
    expected = dense.linear(states(transformers, folder, "good")[:1]).tanh()
    torch.testing.assert_close(features(folder, ["good"]), F.normalize(expected))
    torch.testing.assert_close(features(folder, ["good"], frozen=False), expected)
    assert ids[0] != ids[1]


def test_a_sentence_model_with_other_steps_is_refused(sentence_model):
    with pytest.raises(InputError, match=r"models\.LSTM\) are incomplete, or more"):
        family(sentence_model({"pooling_mode": "mean"}, ["LSTM"]))


def test_minilm_gives_the_embeddings_of_its_model_card(transformers):
    if not isinstance(try_to_load_from_cache(TextModels.example, "modules.json"), str):
        pytest.skip(f"needs {TextModels.example} in the Hugging Face cache")
    text = "The parcel came late. " * 40
    folder = try_to_load_from_cache(TextModels.example, "modules.json").rpartition("/")[0]
    expected = F.normalize(states(transformers, folder, text).mean(0, keepdim=True))
    torch.testing.assert_close(features(TextModels.example, [text]), expected)


def test_the_share_that_is_cut_or_unknown_is_named_for_each_domain(tiny_text_encoder):
    texts = ["good", "bad", "very " * 7, "very " * 6, "good фильм", "фильм фильм"]
    given = Texts(pd.DataFrame({"text": texts}), 8), pd.Series(list("aabbcc"))
    cut, unknown = unread_text(family(tiny_text_encoder), *given)
    assert cut.startswith("texts are cut at 8 tokens: 50% in b. Raise")
    assert unknown.startswith("tokens are unknown to its tokenizer: 75% in c. ")
    assert unread_text(family(tiny_text_encoder, frozen=True), *given) == [unknown]


def test_a_folder_without_an_encoder_is_refused(tiny_text_encoder, tmp_path):
    with pytest.raises(InputError, match="Cannot load the text encoder"):
        features(tmp_path, ["good"])
    shutil.copy(tiny_text_encoder / "config.json", tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        features(tmp_path, ["good"])


def test_only_pairs_that_would_be_glued_get_a_separator_and_a_new_id(tiny_gpt2, tiny_text_encoder):
    def settled(folder, pairs):
        return resolve_backbone(Backbone(name=str(folder)), "text", text_pairs=pairs)

    assert settled(tiny_text_encoder, True) == settled(tiny_text_encoder, False)
    single, paired = settled(tiny_gpt2, False), settled(tiny_gpt2, True)
    assert backbone_identity(single) != backbone_identity(paired)
    texts = Texts(pd.DataFrame({"first": ["a"], "second": ["b"]}))
    assert family_of(paired, "text").tokenize(texts)[0, 0].tolist() == [0, 3, 1]


def test_a_tokenizer_is_fetched_where_only_its_config_is_cached(
    tiny_text_encoder, tmp_path, monkeypatch
):
    from transformers import AutoTokenizer

    (tmp_path / "config.json").write_bytes((tiny_text_encoder / "config.json").read_bytes())
    read = AutoTokenizer.from_pretrained

    def cache_or_hub(name, local_files_only=False, **_):
        return read(tmp_path if local_files_only else tiny_text_encoder)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", cache_or_hub)
    assert TextModels(Backbone(name="org/model")).tokenizer.tokenize("good film") == [
        "good",
        "film",
    ]
