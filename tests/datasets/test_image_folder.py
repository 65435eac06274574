import io
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dgbench.datasets.image_folder import ImageFolder
from dgbench.datasets.image_presets import OfficeHome, Vlcs
from dgbench.datasets.pacs import OFTEN_BROKEN, Pacs
from dgbench.harness.core import InputError
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.cache import decoders, images
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import fingerprint, forget_examples, load_examples
from dgbench.harness.readers.images.layouts import fitting_layout

NAMES = [f"{d}/{label}/{i}.png" for d in "ab" for label in ("cat", "dog") for i in range(2)]


def png(shade):
    buffer = io.BytesIO()
    Image.new("L", (9, 7), shade).save(buffer, "PNG")
    return buffer.getvalue()


def lay_out(root, names):
    """The nth image is flat, with the shade n."""
    for shade, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(shade))
    return root


def listed(dataset, *columns):
    return [*load_examples(dataset, 0).table[list(columns)].itertuples(index=False, name=None)]


def test_labels_stay_right_when_a_domain_lacks_a_class(tmp_path):
    junk = ["__MACOSX/a/x.png", "a/.ipynb_checkpoints/x.png", "a/cat/._x.png", "notes/README"]
    names = ["b/dog/0.png", "a/dog/0.png", "a/cat/0.png", *junk]
    dataset = ImageFolder(root=lay_out(tmp_path, names), image_size=8)
    assert listed(dataset, "domain", "label") == [("a", "cat"), ("a", "dog"), ("b", "dog")]
    pixels = images.open_images(load_examples(dataset, 0).inputs, 1)[:]
    assert pixels[:, 0, 0, 0].tolist() == [2, 1, 0]
    assert "Domain 'b' has no example of the class 'cat'." in inspect_data(dataset).warnings


def test_accents_are_one_name_however_they_are_stored(tmp_path):
    names = ["a/caf\u00e9/0.png", "b/cafe\u0301/0.png", os.fsdecode(b"c/caf\xe9/\xff.png")]
    dataset = ImageFolder(root=lay_out(tmp_path, names), image_size=8)
    assert list(inspect_data(dataset).counts.columns) == ["caf\\xe9", "café"]
    assert "\n".join(inspect_data(dataset).warnings).encode()


def test_unreadable_images_are_all_listed_or_skipped_on_request(tmp_path, monkeypatch):
    root = lay_out(tmp_path, NAMES)
    (root / NAMES[0]).write_bytes(b"")
    (root / NAMES[2]).write_bytes(png(0)[:45])
    (root / NAMES[5]).write_bytes(b"<html>")
    (root / "b/dog/link.png").symlink_to("gone.png")
    with pytest.raises(InputError, match=r"skip_unreadable: true` \(4\)") as error:
        load_examples(ImageFolder(root=root, image_size=8), 0)
    reasons = ["empty", "truncated", "none of the formats", "link to a missing file"]
    lines = str(error.value).splitlines()[1:]
    for line, name, reason in zip(lines, [0, 2, 5, None], reasons, strict=True):
        assert reason in line and ("link.png" if name is None else NAMES[name]) in line

    monkeypatch.delattr(images, "read_image")  # the first look decoded all that there is
    monkeypatch.delattr(decoders, "read_image")
    examples = load_examples(ImageFolder(root=root, image_size=8, skip_unreadable=True), 0)
    assert examples.warnings[0].startswith("Unreadable images skipped (4)")
    assert images.open_images(examples.inputs, 1)[:][:, 0, 0, 0].tolist() == [1, 3, 4, 6, 7]
    assert examples.table["label"].tolist() == ["cat", "dog", "cat", "dog", "dog"]


def test_a_manifest_of_the_same_files_gives_them_and_decodes_nothing(tmp_path, monkeypatch):
    names = [*NAMES, "a b/cat/0.png", "a/cat 2/0.png"]
    folder = load_examples(ImageFolder(root=lay_out(tmp_path, names), image_size=8), 0)
    lines = [",".join([name, *name.split("/")[:2]]) for name in reversed(names)]
    (tmp_path / "list.csv").write_text("\n".join(["path,domain,label", *lines]))
    monkeypatch.delattr(images, "read_image")
    monkeypatch.delattr(decoders, "read_image")
    manifest = load_examples(DATASETS["manifest"](path=tmp_path / "list.csv", image_size=8), 0)
    assert manifest.table.drop(columns="origin").equals(folder.table.drop(columns="origin"))
    assert images.open_images(manifest.inputs, 1).is_cached


def test_the_fingerprint_survives_a_move_but_not_an_edit(tmp_path):
    before = fingerprint(ImageFolder(root=lay_out(tmp_path / "here", NAMES), image_size=8))
    moved = ImageFolder(root=(tmp_path / "here").rename(tmp_path / "there"), image_size=8)
    assert fingerprint(moved) == before
    (moved.root / NAMES[0]).write_bytes(png(99))
    forget_examples()
    assert fingerprint(moved) != before


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "must be a folder"),
        (["cat/0.png"], "one folder too high"),
        (["a/train/cat/0.png", "a/test/cat/0.png"], "has a split where"),
        (["train/a/cat/0.png", "test/a/cat/0.png"], "lie deeper"),
        ([*NAMES, "a/0.png"], "in no class folder (1)"),
    ],
)
def test_another_layout_is_explained(tmp_path, names, message):
    report = inspect_data(ImageFolder(root=lay_out(tmp_path / "root", names), image_size=8))
    assert message in "\n".join(report.errors + report.warnings)


def test_a_preset_finds_its_domains_as_the_archive_unpacks(tmp_path, monkeypatch):
    monkeypatch.setenv("DGBENCH_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"Get Office-Home from.*office_home/DOMAIN/CLASS/IMAGE"):
        OfficeHome().prepare()
    lay_out(tmp_path / "office_home/Dataset", ["Art/Pen/0.png", "Real_World/Pen/0.png"])
    assert OfficeHome().domains() == ["Art", "Real World"]
    assert OfficeHome().load(0).warnings[0].endswith("lacks the published set's Clipart, Product.")


def test_pacs_reads_its_lists_and_passes_over_the_known_broken_file(tmp_path):
    names = ["sketch/dog/a.png", "sketch/dog/b.png", OFTEN_BROKEN, "sketch/house/a.png"]
    lay_out(tmp_path / "kfold", names)
    dataset = Pacs(root=tmp_path, image_size=8)
    assert "split lists were not found" in dataset.load(0).warnings[-1]
    assert len(dataset.load(0).table) == 4

    (tmp_path / "kfold" / OFTEN_BROKEN).write_bytes(png(0)[:45])
    (tmp_path / "sketch_train_kfold.txt").write_text(f"{names[3]} 6\r\n{OFTEN_BROKEN} 1\r\n\r\n")
    with pytest.raises(InputError, match="sketch_crossval_kfold"):
        dataset.load(0)
    (tmp_path / "sketch_crossval_kfold.txt").write_text(f"{names[0]} 1\n")
    expected = [("dog", "validation"), ("dog", None), ("house", "train")]
    assert listed(dataset, "label", "split") == expected
    assert "Skipped 1 image" in dataset.load(0).warnings[-1]

    (tmp_path / "kfold" / names[0]).unlink()
    forget_examples()
    assert "a.png: the file is missing" in inspect_data(dataset).errors[0]


def test_pacs_is_unpacked_from_the_hugging_face_table(tmp_path):
    rows = [
        ("photo", 6, "x.png"),
        ("photo", 0, "x.png"),
        ("photo", 0, "x.png"),
        ("sketch", 1, None),
    ]
    table = [
        {"image": {"bytes": png(shade), "path": path}, "domain": domain, "label": label}
        for shade, (domain, label, path) in enumerate(rows)
    ]
    pq.write_table(pa.Table.from_pylist(table), tmp_path / "train-00000-of-00001.parquet")
    dataset = Pacs(root=tmp_path, image_size=8)
    dataset.prepare()
    examples = load_examples(dataset, 0)
    assert examples.table["label"].tolist() == ["dog", "dog", "person", "elephant"]
    assert images.open_images(examples.inputs, 1)[:][:, 0, 0, 0].tolist() == [2, 1, 0, 3]


def test_pacs_has_its_published_counts(real_data):
    table = Pacs(root=real_data("pacs"), splits=real_data("pacs_splits")).load(0).table
    counts = table.groupby(["domain", "split"]).size().unstack()
    published = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
    assert counts.sum(axis=1).to_dict() == published
    assert np.array_equal(counts["validation"], [208, 237, 171, 398])
    assert table["label"].nunique() == 7


def test_classes_from_one_come_in_the_order_of_classes_from_zero(tmp_path):
    root = lay_out(tmp_path, [f"a/{label}/x.png" for label in range(1, 11)])
    assert listed(ImageFolder(root=root), "label") == [(str(label),) for label in range(1, 11)]


def test_a_domain_that_has_gone_is_named(tmp_path):
    lay_out(tmp_path, NAMES)
    (tmp_path / "empty").mkdir()
    (empty,) = ImageFolder(root=tmp_path).load(0).warnings
    assert "empty has no images" in empty
    (tmp_path / "unmounted").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match="unmounted is a link to nothing"):
        ImageFolder(root=tmp_path).load(0)


def test_many_folders_in_a_class_are_split_groups(tmp_path):
    names = [f"{d}/ill/{patient}/{n}.png" for d in "ab" for patient in range(5) for n in range(2)]
    table = ImageFolder(root=lay_out(tmp_path, names)).load(0).table
    assert table["split_group"].value_counts().tolist() == [2] * 10


EXAMPLES = [(d, s, label) for d in "ab" for s in ("train", "val") for label in ("cat", "dog")]


def laid_out_as(root, layout):
    names = [layout.format(domain=d, split=s, label=label) for d, s, label in EXAMPLES]
    return lay_out(root, [f"{name}/0.png" for name in names])


@pytest.mark.parametrize(
    "layout",
    ["{split}/{domain}/{label}", "{domain}/{split}/{label}", "{split}/*/{domain}/{label}"],
)
def test_splits_are_refused_as_names_with_the_layout_that_reads_them(tmp_path, layout):
    root = laid_out_as(tmp_path, layout.replace("*", "images"))
    assert f'`layout: "{layout}"`' in inspect_data(ImageFolder(root=root, image_size=8)).errors[0]
    dataset = ImageFolder(root=root, image_size=8, layout=layout)
    expected = [(d, s.replace("val", "validation"), label) for d, s, label in EXAMPLES]
    assert listed(dataset, "domain", "split", "label") == expected
    pixels = images.open_images(load_examples(dataset, 0).inputs, 1)[:]
    assert pixels[:, 0, 0, 0].tolist() == list(range(8))


def test_a_split_map_names_odd_folders(tmp_path):
    root = lay_out(tmp_path, [f"a/{split}/cat/0.png" for split in ("Eval", "extra", "train")])
    settings = {"root": root, "image_size": 8, "layout": fitting_layout(root)}
    assert settings["layout"] == "{domain}/{split}/{label}"
    with pytest.raises(InputError, match=r"`split_map: \{Eval: validation\}`"):
        ImageFolder(**settings).load(0)
    dataset = ImageFolder(**settings, split_map={"eval": "test", "extra": None})
    assert listed(dataset, "split") == [("test",), ("train",)]
    assert "1 images in 'extra'" in dataset.load(0).warnings[0]


def test_splits_with_no_domains_below_are_never_held_out_in_turn(tmp_path):
    root = lay_out(tmp_path, [f"{s}/{c}/0.png" for s in ("train", "test") for c in ("cat", "dog")])
    assert (
        "are splits by their names" in inspect_data(ImageFolder(root=root, image_size=8)).errors[0]
    )
    assert not inspect_data(ImageFolder(root=root, image_size=8, targets=["test"])).errors


def test_a_plain_name_picks_its_folder_and_a_star_takes_all(tmp_path):
    names = [
        f"{c}/{kind}/{d}/0.png" for c in ("cat", "dog") for kind in ("rgb", "mask") for d in "ab"
    ]
    root = lay_out(tmp_path, names)
    picked = ImageFolder(root=root, image_size=8, layout="{label}/rgb/{domain}")
    assert listed(picked, "domain", "label") == [(d, c) for d in "ab" for c in ("cat", "dog")]
    assert len(ImageFolder(root=root, layout="{label}/*/{domain}").load(0).table) == 8


@pytest.mark.parametrize("layout", ["{domain}", "{domain}/{class}", "{domain}/{label}/*.png"])
def test_a_wrong_layout_is_refused(tmp_path, layout):
    with pytest.raises(ValueError, match=r"\{domain\}.* \{label\}"):
        ImageFolder(root=tmp_path, layout=layout)


def test_a_preset_reads_split_folders_once_and_never_just_one(tmp_path):
    names = [f"{d}/{s}/dog/0.png" for d in ("PASCAL", "SUN") for s in ("crossval", "full", "train")]
    dataset = Vlcs(root=lay_out(tmp_path / "a", names), layout="{domain}/{split}/{label}")
    expected = [(d, s) for d in ("SUN09", "VOC2007") for s in ("validation", "train")]
    assert listed(dataset, "domain", "split") == expected
    lay_out(tmp_path / "b", ["train/Art/Pen/0.png", "test/Art/Pen/0.png"])
    with pytest.raises(InputError, match="hold only one split"):
        OfficeHome(root=tmp_path / "b").load(0)
