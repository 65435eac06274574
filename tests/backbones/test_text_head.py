import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image

from dgbench.harness import InputError, export, load_model, predict
from dgbench.harness.config.reading import read_study
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.testing.toy_task import SIDE, small_clip
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.trial import new_record

SIGLIP = "google/siglip-base-patch16-224"
LABELS, NAMES = ["Alarm_Clock", "Bee", "TeddyBear"], ["alarm clock", "bee", "teddy bear"]
PROMPT = "a photo of a {}."
FROM_TEXT = {"name": "erm", "train": {"head": "text"}}
KINDS = {"frozen": {"frozen": True}, "lora": {"lora": True}, "whole": {}}


@pytest.fixture(scope="module")
def models(transformers, tmp_path_factory):
    t, clip, siglip = transformers, *map(tmp_path_factory.mktemp, ("clip", "siglip"))
    small_clip(clip)
    towers = t.AutoConfig.from_pretrained(clip).to_dict()
    sizes = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    tower = {key: towers["text_config"][key] for key in sizes}
    config = t.SiglipConfig(
        vision_config=tower | {"image_size": SIDE, "patch_size": 4},
        text_config=tower | {"vocab_size": towers["text_config"]["vocab_size"]},
    )
    torch.manual_seed(0)
    model = t.SiglipModel(config)
    model.logit_scale.data.fill_(2), model.logit_bias.data.fill_(-3)
    model.save_pretrained(siglip)
    saved = json.loads((siglip / "config.json").read_text())
    del saved["architectures"]  # as in SigLIP 2's
    (siglip / "config.json").write_text(json.dumps(saved))
    t.AutoTokenizer.from_pretrained(clip, model_input_names=["input_ids"]).save_pretrained(siglip)
    t.SiglipImageProcessor(size={"height": SIDE, "width": SIDE}).save_pretrained(siglip)
    return {"clip": clip, "siglip": siglip}


def write_images(root, size, each=3, labels=LABELS, domains=("clipart", "sketch")):
    rng = np.random.default_rng(0)
    for domain in domains:
        for label in labels:
            (root / domain / label).mkdir(parents=True)
            for n in range(each):
                coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
                coarse.resize(size, Image.Resampling.BICUBIC).save(
                    root / domain / label / f"{n}.png"
                )
    return root


def study(root, model, methods, backbone=(), data=(), **train):
    return {
        "datasets": [
            {"name": "image_folder", "root": str(root), "targets": "sketch", **dict(data)}
        ],
        "backbones": [{"name": str(model), **dict(backbone)}],
        "methods": methods,
        "train": {"steps": 2, "batch_size": 4, **train},
        "retries": 0,
    }


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("squares"), (SIDE, SIDE))


def plan_of(config):
    read = read_study(config)
    return make_plan(read, load_scenarios(read)[0], Hardware([Node(1, 0)], False))


def specs_of(config):
    return [cell.draws[0].trial for cell in plan_of(config).cells]


def loop_of(config, out):
    (cell,) = plan_of(config).cells
    job = cell.job(cell.draws[0].trial)
    return build_loop(job, new_record(job), Store(out), RepresentationBank())


def target_logits(loop):
    """Of the target's images in the order of their paths, for the classes in that of `LABELS`."""
    logits = loop.scorer._scored["target"].outputs_of(loop.method.network)
    return logits[:, [loop.task.coding.classes.index(label) for label in LABELS]]


def own_outputs(transformers, model, root, prompt=PROMPT):
    """What the model gives within transformers' pipeline, for each of the target's images."""
    pipeline = transformers.pipeline("zero-shot-image-classification", str(model), device="cpu")
    outputs = []
    pipeline.model.register_forward_hook(lambda _, __, output: outputs.append(output))
    for label in LABELS:
        for file in sorted((root / "sketch" / label).iterdir()):
            pipeline(str(file), candidate_labels=NAMES, hypothesis_template=prompt)
    return outputs


def own_logits(transformers, model, root):
    return torch.cat([one.logits_per_image for one in own_outputs(transformers, model, root)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_training_starts_from_the_models_own_logits(
    transformers, models, squares, tmp_path, name, kind
):
    config = study(squares, models[name], [FROM_TEXT], KINDS[kind] | {"prompts": PROMPT})
    expected = own_logits(transformers, models[name], squares)
    assert expected.std(1).min() > 0.01
    torch.testing.assert_close(
        target_logits(loop_of(config, tmp_path)), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_zero_shot_has_the_models_own_resize_on_any_backbone(transformers, models, tmp_path, name):
    root = write_images(tmp_path / "images", (48, 24))
    config = study(root, models[name], ["zero_shot"], {"lora": True, "prompts": PROMPT})
    expected = own_logits(transformers, models[name], root)
    torch.testing.assert_close(target_logits(loop_of(config, tmp_path)), expected, atol=0.1, rtol=0)


def test_published_siglip_gives_its_pipelines_logits(transformers, tmp_path):
    files = ("model.safetensors", "spiece.model")
    if not all(isinstance(try_to_load_from_cache(SIGLIP, file), str) for file in files):
        pytest.skip(f"needs {SIGLIP} in the Hugging Face cache")
    root = write_images(tmp_path / "images", (300, 200), each=2)
    for label in LABELS:
        (root / "sketch" / label / "1.png").unlink()
    loop = loop_of(study(root, SIGLIP, ["zero_shot"], {"prompts": PROMPT}), tmp_path)
    expected = own_logits(transformers, SIGLIP, root)
    torch.testing.assert_close(target_logits(loop), expected, atol=0.1, rtol=0)


def test_prompts_are_averaged_at_unit_length(transformers, models, squares, tmp_path):
    prompts = [PROMPT, "{}"]
    first, second = (own_outputs(transformers, models["clip"], squares, p) for p in prompts)
    texts = first[0].text_embeds + second[0].text_embeds
    cosines = torch.cat([one.image_embeds for one in first]) @ texts.T / texts.norm(dim=1)
    loop = loop_of(study(squares, models["clip"], ["zero_shot"], {"prompts": prompts}), tmp_path)
    torch.testing.assert_close(target_logits(loop), cosines / 0.07, atol=5e-3, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_wise_ft_exports_the_mean_of_the_start_and_of_erm(models, squares, train, tmp_path, kind):
    model = shutil.copytree(models["clip"], tmp_path / "clip")
    alphas = {"start": 0, "mean": 0.5, "end": 1}
    methods = [{"name": "wise_ft", "label": label, "alpha": a} for label, a in alphas.items()]
    keys = {"optimizer": "adam", "lr": 0.02, "steps": 3, "eval_every": 3}
    store = train(study(squares, model, [*methods, FROM_TEXT, "zero_shot"], KINDS[kind], **keys))
    labels = [*alphas, "erm", "zero_shot"]
    for label in labels:
        export(store.location, method=label, out=tmp_path / label)
    shutil.rmtree(model)
    start, mean, end, erm = (load_model(tmp_path / label).state_dict() for label in labels[:4])
    torch.testing.assert_close(end, erm)
    torch.testing.assert_close(mean, {key: (start[key] + end[key]) / 2 for key in end})
    assert sum(not torch.equal(start[key], end[key]) for key in end) > 3

    untrained, zero_shot = (predict(tmp_path / label, squares) for label in ("start", "zero_shot"))
    np.testing.assert_allclose(untrained["p(Bee)"], zero_shot["p(Bee)"], atol=1e-4)
    for file in (tmp_path / "zero_shot").rglob("*.safetensors"):
        assert not any("text" in key for key in safetensors.torch.load_file(file))


def test_every_method_trains_from_text(models, train, records, tmp_path):
    root = write_images(tmp_path / "images", (SIDE, SIDE), domains=("art", "clipart", "sketch"))
    frozen = {"frozen": True, "views": 1, "width": 4}
    methods = [{"name": "all", "except": ["boosted_trees", "icp"]}]
    config = study(root, models["siglip"], methods, frozen, head="text", steps=4)
    found = {record.spec.method.name: record for record in records(train(config))}
    assert {name: r.failure for name, r in found.items() if r.state != "done"} == {}
    assert {name for name, r in found.items() if not r.model.text_head} == {"constant", "linear"}
    assert [name for name, r in found.items() if "random weights" in str(r.notes)] == ["adrmx"]
    assert len(found) > 40


def test_prompts_and_names_are_in_the_ids_of_only_the_trials_that_read_them(models, squares):
    def ids(**keys):
        config = study(squares, models["clip"], ["erm", "wise_ft", "zero_shot"], **keys)
        return np.array([spec.id for spec in specs_of(config)])

    for keys in ({"backbone": {"prompts": PROMPT}}, {"data": {"class_names": {"Bee": "insect"}}}):
        assert (ids() == ids(**keys)).tolist() == [True, False, False]
        (warning,) = plan_of(study(squares, models["clip"], ["erm"], **keys)).warnings
        assert "no method starts from the classes' names" in warning


def test_fits_share_the_features_of_the_rows_that_train(models, squares):
    methods, frozen = ["erm", "linear", "zero_shot"], {"frozen": True}
    specs = specs_of(study(squares, models["clip"], methods, frozen, precision="bf16"))
    assert [spec.train["precision"] for spec in specs] == ["bfloat16"] * 3


def test_a_search_is_around_the_rate_of_a_text_head(models, squares):
    config = study(squares, models["clip"], ["erm", "wise_ft"], {"frozen": True}, optimizer="adam")
    for searched in ({}, {"search": {"samples": 2}}):
        assert [spec.train["lr"] for spec in specs_of(config | searched)] == [1e-3, 3e-4]


def test_numbers_are_refused_or_left_out_until_they_are_named(models, train, records, tmp_path):
    root = write_images(tmp_path / "images", (SIDE, SIDE), labels=["0", "1"])
    with pytest.raises(InputError, match=r"(?s)has numbers.*'0', '1'.*class_names"):
        plan_of(study(root, models["clip"], ["zero_shot"]))
    plan = plan_of(study(root, models["clip"], "all"))
    assert any("zero_shot, wise_ft. Each starts from the classes' names" in n for n in plan.notes)
    with pytest.raises(InputError, match="'2', which is no label"):
        plan_of(study(root, models["clip"], ["zero_shot"], data={"class_names": {2: "dog"}}))
    names = {"class_names": {0: "cat", 1: "dog"}}
    (record,) = records(train(study(root, models["clip"], ["zero_shot"], data=names)))
    assert record.model.text_head.names == {"0": "cat", "1": "dog"}


def test_what_cannot_start_from_text_is_refused(models, tiny_vision, squares):
    weights = {"weights": str(models["clip"] / "model.safetensors")}
    without_tokenizer = tiny_vision("clip")[1]
    for model, keys in [("small_cnn", {}), (without_tokenizer, {}), (models["clip"], weights)]:
        with pytest.raises(InputError, match="has no text encoder"):
            plan_of(study(squares, model, [FROM_TEXT], keys))
    with pytest.raises(InputError, match="names the target 'sketch'"):
        plan_of(study(squares, models["clip"], "all", {"prompts": "a sketch of a {}."}))


def test_a_tokenizers_config_alone_is_no_tokenizer(models, squares, tmp_path):
    """Even if it lists many tokens, as SigLIP 2's does. Every class would get the same prompt."""
    model = shutil.copytree(models["clip"], tmp_path / "clip")
    (model / "tokenizer.json").unlink()
    config = json.loads((file := model / "tokenizer_config.json").read_text())
    added = {str(n): {"content": f"<unused{n}>", "special": False} for n in range(5, 15)}
    file.write_text(json.dumps(config | {"added_tokens_decoder": added}))
    with pytest.raises(InputError, match="has no tokenizer"):
        loop_of(study(squares, model, ["zero_shot"]), tmp_path)
