"""Lists of images in the forms that papers' repositories have them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.datasets.own_data import FeatureTable, Manifest
from dgbench.harness.core import InputError
from dgbench.harness.data.check.report import inspect_data

LIST = {"columns": ["path", "label"], "delimiter": " "}
# (domain, split, class, path), in the order that a dataset gives them
IMAGES = [
    (domain, split, str(label), f"{domain}/{name}/{split} 1.jpg")
    for domain in ("art_painting", "real")
    for label, name in enumerate(("Alarm  Clock", "bee"))
    for split in ("test", "train")
]


@pytest.fixture
def write(tmp_path):
    def go(name, content=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return go


@pytest.fixture
def rows(tmp_path):
    def go(parts=("domain", "split", "label"), **settings):
        examples = Manifest.model_validate(settings, context={"folder": tmp_path}).load(0)
        paths = [path.relative_to(tmp_path).as_posix() for path in examples.inputs.paths]
        return list(zip(*(examples.table[part] for part in parts), paths, strict=True))

    return go


@pytest.fixture
def lists(write):
    for domain, split, _, path in IMAGES:
        write(path)
        own = [f"{p} {label}\r\n" for d, s, label, p in IMAGES if (d, s) == (domain, split)]
        write(f"splits/{domain}_{split}.txt", "".join(own))
    write("splits/._real_train.txt", "\0")


BY_KEYS = {
    domain: {split: f"splits/{domain}_{split}.txt" for split in ("train", "test")}
    for domain in ("real", "art_painting")
}
BY_DOMAIN = {domain: f"splits/{domain}_{{split}}.txt" for domain in BY_KEYS}


@pytest.mark.parametrize("path", ["splits/{domain}_{split}.txt", BY_KEYS, BY_DOMAIN])
def test_a_list_for_each_domain_and_split(lists, rows, path):
    for settings in ({}, {"columns": ["path", "label"]}, LIST):
        assert rows(path=path, root=".", **settings) == IMAGES


def test_a_domain_may_have_lists_without_splits(lists, rows):
    path = BY_KEYS | {"real": list(BY_KEYS["real"].values())}
    found = rows(path=path, root=".", **LIST)
    assert found[:4] == IMAGES[:4]
    assert [str(row[1]) for row in found[4:]] == ["nan"] * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**LIST, "path": "splits/real_train.txt"}, "`domain_column`, or give `path` a file for"),
        ({**LIST, "path": "splits/{domain}.csv"}, "No file fits"),
        ({**LIST, "path": "splits"}, "is a folder.*`path: "),
        ({**LIST, "path": {"a": "splits/real_*", "b": "splits/*_test.txt"}}, "real_test.txt twice"),
        ({**LIST, "split_column": None}, "`path` gives splits"),
    ],
)
def test_a_refusal_names_the_setting(lists, rows, settings, message):
    with pytest.raises(InputError, match=message):
        rows(**{"path": "splits/{domain}_{split}.txt", **settings})


def test_paths_that_start_elsewhere_get_their_root(lists, tmp_path):
    report = inspect_data(Manifest(path=tmp_path / "splits/{domain}_{split}.txt", **LIST))
    assert report.errors[0].startswith("No image can be read. Check `root`")
    assert f"`root: {tmp_path}`" in report.warnings[0]


@given(st.lists(st.text("aé ,;'|", max_size=6).map("a{}.png".format), min_size=1, unique=True))
def test_any_name_survives_a_list(tmp_path_factory, names):
    file = tmp_path_factory.mktemp("list") / "a.txt"
    file.write_text("".join(f"{name} {n}\n" for n, name in enumerate(names)), encoding="utf-8")
    examples = Manifest(path={"d": file}).load(0)
    pairs = zip(examples.inputs.paths, examples.table["label"], strict=True)
    assert {path.name: int(label) for path, label in pairs} == {n: i for i, n in enumerate(names)}


def nested(order, leaf):
    tree = {}
    for image in IMAGES:
        *upper, last = (image[place] for place in order)
        branch = tree
        for key in upper:
            branch = branch.setdefault(key, {})
        branch.setdefault(last, []).append(leaf(*image))
    return json.dumps(tree, indent=2)


def test_the_keys_of_nested_json_are_cells(write, rows):
    plain = write("a.json", nested([0, 2], lambda d, s, label, path: path))
    assert rows(("domain", "label"), path=plain) == [(d, c, path) for d, _, c, path in IMAGES]

    tuples = write("b.json", nested([1, 0], lambda d, s, label, path: [path, int(label)]))
    with pytest.raises(InputError, match=r"row 1 has 4 .*'test', 'art_painting'.*`columns`"):
        rows(path=tuples)
    assert rows(path=tuples, columns=["split", "domain", "path", "label"]) == IMAGES

    records = nested([1], lambda d, s, label, path: {"domain": d, "label": label, "path": path})
    with pytest.raises(InputError, match="`columns`"):  # or the splits would be lost
        rows(path=write("c.json", records))
    assert rows(path="c.json", columns=["split"]) == IMAGES

    by_column = {
        split: {key: [row[key] for row in listed] for key in listed[0]}
        for split, listed in json.loads(records).items()
    }
    with pytest.raises(InputError, match="`columns`"):  # or each split would be one row
        rows(path=write("d.json", json.dumps(by_column)))
    assert rows(path="d.json", columns=["split"]) == IMAGES


def test_a_path_is_built_from_columns(write, rows):
    write("a.csv", "Patient,x,label\n4.0,07,ill\n112,8,well\n")
    settings = {"path": "{domain}.csv", "parts": ["label"]}
    assert rows(**settings, path_template="{domain}/{label}/p{patient:03}_{x}.png") == [
        ("ill", "a/ill/p004_07.png"),
        ("well", "a/well/p112_8.png"),
    ]
    with pytest.raises(InputError, match=r"`path_column`.*`path_template`"):
        rows(**settings)
    with pytest.raises(InputError, match=r"Did you mean 'patient'.*`path_template`"):
        rows(**settings, path_template="{patent}.png")
    for template in ("a.png", "{}.png", "{x!r}", "{x:.2f}", "{x"):
        with pytest.raises(ValueError, match="path_template"):
            rows(**settings, path_template=template)


def test_a_table_in_a_file_for_each_split_keeps_its_domains(write, tmp_path):
    write("odd [*]/train.csv", "x,label,domain\n1,a,d\n2,b,e\n")
    write("odd [*]/id_val.csv", "domain,x,label\nd,3,a\n")
    write("odd [x]/test.csv", "x,label,domain\n4,a,d\n")
    examples = FeatureTable(path=tmp_path / "odd [*]/{split}.csv").load(0)
    assert examples.inputs.frame["x"].tolist() == [3, 1, 2]
    assert examples.table[["domain", "split"]].to_numpy().tolist() == [
        ["d", "validation"],
        ["d", "train"],
        ["e", "train"],
    ]
