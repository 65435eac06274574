"""The shipped studies of the group benchmarks, shrunk to a few steps on made-up files."""

from importlib import resources

import pytest
from PIL import Image
from ruamel.yaml import YAML

from dgbench.harness import run
from dgbench.harness.results.store import Store

# An example's number, class, attribute and split: five of each combination.
EXAMPLES = [(i, i % 2, i // 2 % 2, i // 4 % 3) for i in range(60)]


def write_lines(path, header, lines):
    path.write_text("\n".join([header, *lines]))


def draw(folder):
    folder.mkdir(exist_ok=True)
    for i, label, attribute, _ in EXAMPLES:
        Image.new("RGB", (16, 16), (200 * label, 200 * attribute, i)).save(folder / f"{i}.png")


def waterbirds(root):
    draw(root)
    lines = (f"{i}.png,{y},{a},{split}" for i, y, a, split in EXAMPLES)
    write_lines(root / "metadata.csv", "img_filename,y,place,split", lines)


def celeba(root):
    draw(root / "img_align_celeba")
    lines = (f"{i}.png,{2 * y - 1},{2 * a - 1}" for i, y, a, _ in EXAMPLES)
    write_lines(root / "list_attr_celeba.csv", "image_id,Blond_Hair,Male", lines)
    lines = (f"{i}.png,{split}" for i, _, _, split in EXAMPLES)
    write_lines(root / "list_eval_partition.csv", "image_id,partition", lines)


def multinli(root):
    labels, words = ("neutral", "entailment"), ("good", "never")
    lines = (f"film {i}\t{words[a]}\t{labels[y]}\tslate" for i, y, a, _ in EXAMPLES)
    write_lines(root / "taxinli10k.tsv", "prem\thyp\tlabel\tgenre", lines)


@pytest.mark.parametrize("make_files", [waterbirds, celeba, multinli])
def test_every_method_reports_its_worst_group(make_files, tmp_path, request, records):
    name = make_files.__name__
    make_files(tmp_path)
    study = YAML(typ="safe").load(resources.files("dgbench.tune_configs") / f"{name}.yaml")
    (dataset,) = study["datasets"]
    if name == "multinli":
        dataset, backbone = {"name": dataset}, str(request.getfixturevalue("tiny_text_encoder"))
    else:
        dataset, backbone = dataset | {"image_size": 16}, "small_cnn"
    study |= {"datasets": [dataset | {"root": str(tmp_path)}], "backbones": [backbone], "seeds": 1}
    for budget in (study["train"], study["methods"][-1]["phase1"]):
        budget["steps" if "steps" in budget else "epochs"] = 2
    for method in study["methods"]:
        for key in ("epochs", "eval_every"):
            method.get("train", {}).pop(key, None)
        method |= {"first_epochs": 1} if "first_epochs" in method else {}

    result = run(study, out=tmp_path / "out", in_process=True)
    worst = result.table.query("metric == 'worst_group_accuracy' and domain == 'average'")
    assert not result.failed
    assert worst.dropna(subset="mean")["method"].tolist() == [m["name"] for m in study["methods"]]

    trains = {r.spec.method.name: r.spec.train for r in records(Store(tmp_path / "out"))}
    assert (trains["erm"]["sampling"], trains["groupdro"]["sampling"]) == ("pooled", "per_domain")
    assert trains["erm"]["batch_size"] == 2 * trains["groupdro"]["batch_size"]
