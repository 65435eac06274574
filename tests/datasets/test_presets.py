"""The presets on data folders as DomainBed and Dassl leave them, and DomainBed's studies."""

import io
import itertools
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile

from dgbench.datasets import image_presets
from dgbench.datasets.idx import FILES
from dgbench.harness import predictions, report
from dgbench.harness.backbones.networks import build_network
from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.loading import load_examples

FOLDERS = {
    "pacs": ("PACS", ["art_painting", "cartoon", "photo", "sketch"]),
    "vlcs": ("VLCS", ["Caltech101", "LabelMe", "SUN09", "VOC2007"]),
    "office_home": ("office_home", ["Art", "Clipart", "Product", "Real World"]),
    "terra_incognita": ("terra_incognita", [f"location_{n}" for n in (38, 43, 46, 100)]),
    "domainnet": (
        "domain_net",
        ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"],
    ),
}
STUDIES = [*FOLDERS, "rotated_mnist", "colored_mnist"]
CLASSES = ("bird", "dog")
TRUNCATED = "VLCS/LabelMe/bird/LabelMe_bird_0.jpg"
NOISE = np.random.default_rng(0)


def lay_out(root, *levels, count=5):
    for folders in itertools.product(*levels):
        root.joinpath(*folders).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image = Image.fromarray(NOISE.integers(256, size=(32, 32, 3), dtype=np.uint8))
            image.save(root.joinpath(*folders, f"{'_'.join(folders)}_{number}.jpg"))
    return root


def write_mnist(folder):
    """A digit's shade is its number plus one."""
    folder.mkdir(parents=True)
    for images, labels, numbers in (
        (*FILES[:2], np.arange(100)),
        (*FILES[2:], np.arange(100, 120)),
    ):
        pixels = np.repeat(numbers + 1, 28 * 28).astype(np.uint8).tobytes()
        (folder / images).write_bytes(struct.pack(">4I", 2051, len(numbers), 28, 28) + pixels)
        digits = (numbers % 10).astype(np.uint8).tobytes()
        (folder / labels).write_bytes(struct.pack(">2I", 2049, len(numbers)) + digits)


@pytest.fixture(scope="module")
def downloaded(tmp_path_factory):
    root = tmp_path_factory.mktemp("domainbed")
    for folder, domains in FOLDERS.values():
        lay_out(root / folder, domains, CLASSES)
    (root / TRUNCATED).write_bytes((root / TRUNCATED).read_bytes()[:-300])
    write_mnist(root / "MNIST/MNIST/raw")
    return root


@pytest.fixture
def data(downloaded, monkeypatch):
    monkeypatch.setenv("DGBENCH_DATA", str(downloaded))
    return downloaded


@pytest.mark.parametrize("name", FOLDERS)
def test_a_preset_finds_its_own_set_in_domainbeds_folder(name, data):
    folder, domains = FOLDERS[name]
    for settings in ({}, {"root": data}):
        paths = DATASETS[name](**settings).load(0).inputs.paths
        assert {path.parents[1] for path in paths} == {data / folder / one for one in domains}


@pytest.mark.parametrize("name", ["office_home", "pacs"])
def test_a_domain_of_another_set_is_not_taken(name, tmp_path):
    lay_out(tmp_path / "domain_net", FOLDERS["domainnet"][1], CLASSES, count=1)
    with pytest.raises(InputError, match="no domain folders"):
        DATASETS[name](root=tmp_path).load(0)


@pytest.mark.parametrize("cache", ["1", "0"])
def test_a_truncated_jpeg_gets_the_pixels_that_domainbed_gives_it(cache, data, monkeypatch):
    monkeypatch.setenv("DGBENCH_CACHE_GB", cache)
    size = 24 + int(cache)
    with pytest.raises(InputError, match=r"bird_0\.jpg: .*`read_truncated: true`"):
        load_examples(DATASETS["vlcs"](image_size=size, read_truncated=False), 0)
    examples = load_examples(DATASETS["vlcs"](image_size=size), 0)
    assert examples.warnings == [
        f"Truncated JPEGs, read as far as they go (1):\n  {data / TRUNCATED}"
    ]
    pixels = open_images(examples.inputs, 1)[np.arange(len(examples.table))]

    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for path, ours in zip(examples.inputs.paths, pixels, strict=True):
        theirs = Image.open(io.BytesIO(path.read_bytes())).resize((size, size), Image.BILINEAR)
        assert np.array_equal(ours.transpose(1, 2, 0), theirs)


def test_domainnets_duplicates_are_left_out_by_either_list(tmp_path, monkeypatch):
    root = lay_out(tmp_path / "domainnet", ["clipart", "real"], CLASSES, count=3)
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.jpg"))
    monkeypatch.setattr(image_presets, "CLEANED_DOMAINNET", len(names) - 1)

    def load(**settings):
        examples = DATASETS["domainnet"](root=root, **settings).load(0)
        found = [path.relative_to(root).as_posix() for path in examples.inputs.paths]
        assert examples.table["label"].tolist() == [name.split("/")[1] for name in found]
        return found, "To leave out the duplicates" in examples.warnings[-1]

    assert load() == (names, True)
    (tmp_path / "duplicates.txt").write_text(f"{names[0]}\r\n")
    assert load(duplicates=tmp_path / "duplicates.txt") == (names[1:], False)
    with pytest.raises(InputError, match=r"absent\.txt"):
        load(duplicates=tmp_path / "absent.txt")

    (root / "splits").mkdir()
    lists = itertools.product(["clipart", "real"], ["train", "test"])
    for (domain, part), start in zip(lists, range(0, 12, 3), strict=True):
        lines = (f"{name} 0\n" for name in names[start : start + 3] if name != names[-1])
        (root / "splits" / f"{domain}_{part}.txt").write_text("".join(lines))
    assert load() == (names[:-1], False)


@pytest.mark.parametrize(
    ("name", "folder", "domains", "splits"),
    [
        ("vlcs", "VLCS", "CALTECH LABELME PASCAL SUN", "train crossval test full"),
        ("office_home", "office_home_dg", "art clipart product real_world", "train val"),
    ],
)
def test_a_preset_reads_dassls_split_folders(name, folder, domains, splits, tmp_path, monkeypatch):
    monkeypatch.setenv("DGBENCH_DATA", str(tmp_path))
    lay_out(tmp_path / folder, domains.split(), splits.split(), ["0", "1"], count=1)
    given = load_examples(DATASETS[name](image_size=8), 0).table
    parts = ["train", "validation", "test"][: len(splits.split())]
    expected = itertools.product(FOLDERS[name][1], parts, ["0", "1"])
    assert sorted(map(tuple, given[["domain", "split", "label"]].to_numpy())) == sorted(expected)
    drawn = load_examples(DATASETS[name](image_size=8, official_splits=False), 0).table
    assert len(drawn) == len(given) and drawn["split"].isna().all()


def test_pacs_reads_dassls_lists_unless_told_not_to(tmp_path):
    lay_out(tmp_path / "images", ["photo"], ["dog"], count=2)
    (tmp_path / "splits").mkdir()
    for number, part in enumerate(["train", "crossval"]):
        line = f"photo/dog/photo_dog_{number}.jpg 1"
        (tmp_path / "splits" / f"photo_{part}_kfold.txt").write_text(line)
    given = DATASETS["pacs"](root=tmp_path).load(0)
    assert given.table["split"].tolist() == ["train", "validation"]
    drawn = DATASETS["pacs"](root=tmp_path, official_splits=False).load(0)
    assert drawn.table["split"].isna().all() and drawn.warnings == given.warnings


@pytest.mark.parametrize(("name", "size"), [("rotated_mnist", 20), ("colored_mnist", 40)])
def test_every_digit_is_dealt_to_one_domain(name, size, data):
    dataset = DATASETS[f"domainbed_{name}"]()
    first, second = dataset.load(0), type(dataset)(root=data).load(1)
    numbers = first.inputs.pixels[:, :, 14, 14].sum(axis=1) - 1
    assert sorted(numbers) == list(range(120)) and first.inputs.pixels.shape[2:] == (28, 28)
    assert set(first.table["domain"].value_counts()) == {size}
    assert not np.array_equal(first.inputs.pixels, second.inputs.pixels)
    if name == "rotated_mnist":
        assert np.array_equal(first.table["label"], numbers % 10)
        assert np.array_equal(first.inputs.pixels[:, 0, 0, 0] > 0, first.table["domain"] == "0")


def test_the_mnist_network_has_as_many_weights_as_domainbeds():
    features = build_network(Backbone(name="mnist_cnn"), "images", [1, 28, 28], 10).features
    assert sum(weight.numel() for weight in features.parameters()) == 370_560


@pytest.mark.parametrize("name", STUDIES)
def test_the_study_searches_the_published_ranges(name):
    study = read_study(f"domainbed_{name}", ["methods=[coral]"])
    (recipe,), config, is_small = study.recipes, study.config, "mnist" in name
    points = recipe.planned_values(0)
    first = {"train.lr": 1e-3, "train.batch_size": 64}
    if not is_small:
        first = {"train.lr": 5e-5, "train.batch_size": 32}
        first |= {"train.weight_decay": 0, "backbone.dropout": 0}
    assert points[0] == {"method.penalty": 1, **first}
    assert (len(points), len(config.seeds), config.train["steps"]) == (20, 3, 5001)
    every, largest = (100, 511) if is_small else (1000, 31) if name == "domainnet" else (300, 45)
    assert config.train["eval_every"] == every
    assert recipe.spaces["train.batch_size"].probes() == [8, largest]
    exponents = np.log10(recipe.spaces["train.lr"].items)
    assert exponents == pytest.approx([-4.5, -2.5] if is_small else [-5, -3.5], abs=1e-4)


@pytest.mark.parametrize("name", STUDIES)
def test_the_study_trains_and_scores_four_fifths_of_a_target(name, data, train):
    small = ["methods=[erm]", "seeds=1", "search.samples=1", "train.steps=1", "train.batch_size=2"]
    if name in FOLDERS:
        small += ["backbones=[small_cnn]", "datasets.0.image_size=8"]
    folder = train(f"domainbed_{name}", overrides=small).location
    scored = predictions(folder, method="erm", seed=0)
    whole = load_examples(read_study(f"domainbed_{name}").datasets[0], 0).table["domain"]
    assert scored["domain"].value_counts().to_dict() == (0.8 * whole.value_counts()).to_dict()
    right = (scored["label"] == scored["prediction"]).groupby(scored["domain"]).mean()
    shown = report(folder).query("metric == 'accuracy'").set_index("domain")["mean"]
    assert shown[right.index].tolist() == pytest.approx((100 * right).tolist())
