"""`dgbench init` writes a study that runs, and says what it chose."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dgbench.harness import InputError, init, run
from dgbench.harness.config.reading import read_study
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.starter.backbones import Choice
from dgbench.harness.starter.budget import Budget, in_words
from dgbench.harness.testing.toy_task import small_clip

QUICK = ["train.steps=2", "seeds=1", "search.samples=1"]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=120), "colour": rng.choice(["red", "blue"], 120)}
    return pd.DataFrame(columns | {"label": rng.choice(["a", "b"], 120), "domain": [*"pqr"] * 40})


@pytest.fixture
def draft(tmp_path):
    def go(data, **options):
        if isinstance(data, pd.DataFrame):
            data.to_csv(tmp_path / "data.csv", index=False)
            data = tmp_path / "data.csv"
        return read_study(init(data, out=tmp_path / "study.yaml", **options))

    return go


def save_image(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), shade).save(path)


def test_a_table_runs_without_its_ids_and_a_copy_of_its_label(
    frame, draft, train, records, tmp_path
):
    frame = frame.assign(row=range(120), code=[f"c{i}" for i in range(120)])
    frame = frame.assign(stars=frame["label"].map({"a": 1, "b": 5}))
    frame.loc[7, "label"] = None
    (dataset,) = draft(frame).datasets
    assert sorted(dataset.drop_columns) == ["code", "row", "stars"]
    assert "path: data.csv\n" in (tmp_path / "study.yaml").read_text()
    done = records(train(tmp_path / "study.yaml", overrides=QUICK))
    assert {record.state for record in done} == {"done"} and len(done) == 6 * 3


def test_amounts_are_regression_and_many_domains_are_folds(frame, draft):
    study = draft(
        frame.assign(pay=np.arange(120) % 31 * 100, town=[*range(40)] * 3),
        label="pay",
        domain="town",
    )
    (dataset,) = study.datasets
    assert (dataset.task, dataset.targets.folds) == ("regression", 5)
    assert study.config.train["domains_per_batch"] == 8


def test_a_rare_class_is_not_judged_by_accuracy(frame, draft):
    assert draft(frame.assign(label=[1] * 18 + [0] * 102)).config.metrics[0] == "auroc"


def test_a_class_too_rare_to_validate_on_is_not_judged_by_auroc(frame, draft):
    config = draft(frame.assign(label=[1] * 3 + [0] * 117)).config
    assert config.metrics == ["balanced_accuracy"]
    assert {"sampling": "class_balanced"}.items() <= config.methods[4].train.items()


def test_trees_and_networks_are_searched_alike(frame, draft):
    sizes = {recipe.method.name: recipe.size for recipe in draft(frame).recipes}
    assert sizes == {"constant": 1, "linear": 1} | dict.fromkeys(
        ["boosted_trees", "erm", "coral", "groupdro"], 4
    )


def test_a_huge_table_gets_more_steps_and_no_search():
    small, huge = (Budget(n, 2, 5, 20, 3, Choice("mlp", "", 50)) for n in (500, 10**7))
    assert small.steps < huge.steps and (small.samples, huge.samples) == (4, 1)
    assert small.seconds(3) < 180
    assert [*map(in_words, (20, 14 * 60, 47 * 60, 8000))] == [
        *("1 minute", "14 minutes", "50 minutes", "2 hours")
    ]


@pytest.mark.parametrize(
    ("domains", "period", "forward"),
    [
        ([2019, 2020] * 60, None, 1),
        (np.arange(120) % 10 + 2001, None, 4),
        (["2021-03-01", "2021-09-01", "2022-03-01"] * 40, None, 1),
        (pd.date_range("2010-01-01", periods=120, freq="20D"), "year", 3),
        (pd.date_range("2010-01-01", periods=120, freq="6D").strftime("%d/%m/%Y"), "quarter", 4),
        (pd.date_range("2010-01-01", periods=120).strftime("%Y%m%d"), "month", 2),
        ([101, 102, 103] * 40, None, None),
    ],
)
def test_domains_in_time_are_tested_forward(domains, period, forward, frame, draft):
    study = draft(frame.assign(domain=domains))
    (dataset,) = study.datasets
    assert (dataset.period, getattr(dataset.targets, "forward", None)) == (period, forward)
    assert load_scenarios(study)[0]


def test_all_kinds_of_column_are_used_together(frame, draft, tmp_path):
    days = pd.date_range("2021-01-01", periods=120)
    notes = [f"the patient came in on day {i} with a cough" if i % 3 else "" for i in range(120)]
    study = draft(frame.assign(seen=days, note=notes, title=[f"Visit no {i}" for i in range(120)]))
    inputs = study.datasets[0].load(0).inputs
    assert list(inputs.frame) == ["colour", "note", "seen", "title", "x"]
    assert list(inputs.texts) == ["note", "title"]
    assert "bag_of_words" in [method.name for method in study.config.methods]
    run(tmp_path / "study.yaml", out=tmp_path / "out", dry_run=True, in_process=True)


@pytest.mark.parametrize(
    ("other", "is_english"),
    [
        ("This is the best book that I have read in {} years, and it was cheap", True),
        ("Das ist das beste Buch, das ich seit {} Jahren gelesen habe, und billig", False),
        ("这是我{}年来读过的最好的书而且很便宜我会推荐给所有的朋友和家人们阅读", False),
    ],
)
def test_the_encoder_suits_every_domains_language(other, is_english, frame, draft):
    english = "It broke after {} days, and the seller would not take it back"
    texts = [(english if i % 3 else other * 2).format(i, i) for i in range(120)]
    config = draft(frame[["label", "domain"]].assign(review=texts)).config
    assert config.datasets[0].name == "text" and "bag_of_words" in [m.name for m in config.methods]
    assert ("multilingual" in config.backbones[0].name) != is_english


@pytest.mark.parametrize("domains", [2, 9, 12])
def test_every_method_suits_the_number_of_domains(domains, frame, draft, tmp_path):
    draft(frame.assign(domain=np.arange(120) % domains))
    run(tmp_path / "study.yaml", out=tmp_path / "out", dry_run=True, in_process=True)


def test_headerless_files_are_domains_named_by_what_differs(frame, draft, tmp_path):
    (folder := tmp_path / "sites").mkdir()
    (folder / "README.md").write_text("Three sites.")
    for name, rows in frame.assign(label=frame.index % 2).groupby("domain"):
        rows[["x", "label"]].to_csv(folder / f"site.{name}.data", index=False, header=False)
    with pytest.raises(InputError, match=r"--label: .* its number"):
        draft(folder)
    (dataset,) = draft(folder, label="2").datasets
    assert dataset.load(0).table["domain"].value_counts().to_dict() == dict.fromkeys("pqr", 40)


def test_columns_are_numbered_where_the_flags_are(frame, draft, tmp_path):
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False)
    (dataset,) = draft(tmp_path / "bare.csv", label="3", domain="4").datasets
    assert list(dataset.load(0).table["label"]) == list(frame["label"])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("{split}.csv", "site"),
        ("{split}/rows.csv", "domain"),
        ("{domain}_{split}.csv", None),
        ("{domain}/{split}.csv", None),
        ("part-{shard}.csv", "domain"),
    ],
)
def test_several_files_keep_their_domains_and_splits(name, column, frame, tmp_path):
    frame = frame.assign(split=["train"] * 90 + ["test"] * 30, shard=[0, 1] * 60)
    names = frame.apply(lambda row: name.format(**row), axis=1)
    for file, rows in frame.groupby(names):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        own = {column: rows["domain"]} if column else {}
        rows[["x", "label"]].assign(**own).to_csv(tmp_path / file, index=False)
    files = [tmp_path / file for file in names.unique()]
    study = init(*files, domain=column or "domain", out=tmp_path / "study.yaml")
    examples = read_study(study).datasets[0].load(0)
    parts = ["domain", "split"] if "split" in name else ["domain"]
    found = examples.table[parts].assign(x=examples.inputs.frame["x"]).sort_values("x")
    assert list(examples.inputs.frame) == ["x"]
    assert found[parts].to_numpy().tolist() == frame.sort_values("x")[parts].to_numpy().tolist()


def test_splits_are_not_taken_for_domains(frame, draft, tmp_path):
    for split in ("train", "test"):
        frame[["x", "label"]].to_csv(tmp_path / f"{split}.csv", index=False)
    with pytest.raises(InputError, match="--domain"):
        draft(tmp_path)


def test_a_split_by_domain_gives_the_roles(frame, draft, tmp_path):
    splits = frame["domain"].map({"p": "train", "q": "val", "r": "test"})
    (dataset,) = draft(frame.assign(split=splits)).datasets
    assert (dataset.validation_domains, dataset.targets) == (["q"], ["r"])
    run(tmp_path / "study.yaml", out=tmp_path / "out", dry_run=True, in_process=True)


def test_peoples_names_do_not_make_a_table_text(frame, draft, tmp_path):
    (folder := tmp_path / "ship").mkdir()
    (folder / "README.md").write_text("Passengers.")
    frame.assign(name=[f"Smith{i}, Mr. John" for i in range(120)]).to_csv(folder / "all.csv")
    assert draft(folder).datasets[0].drop_columns == ["name"]


@pytest.mark.parametrize("form", ["wake me {}", "example.org/page{}"])
def test_short_texts_are_text_where_there_is_nothing_else(form, frame, draft):
    queries = frame[["label", "domain"]].assign(query=[form.format(i) for i in range(120)])
    assert draft(queries).datasets[0].text_columns == ["query"]


def test_doubtful_amounts_are_not_taken_for_classes(frame, draft):
    with pytest.raises(InputError, match="decimal"):
        draft(frame.assign(label=[f"1,{i:03}" for i in range(120)]))


def test_embedded_images_with_class_ids_and_an_unlabelled_split(frame, draft, tmp_path):
    Image.new("L", (8, 8)).save(image := io.BytesIO(), "png")
    rows = frame[["domain"]].assign(image=image.getvalue(), label=np.arange(120) % 40)
    (folder := tmp_path / "hub" / "data").mkdir(parents=True)
    rows.to_parquet(folder / "train-00000-of-00001.parquet")
    rows[:9].assign(label=np.nan).to_parquet(folder / "test-00000-of-00001.parquet")
    (dataset,) = draft(folder.parent).datasets
    assert (dataset.task, dataset.path.name) == ("classification", "{split}-*.parquet")
    assert dataset.load(0).table["label"].count() == len(dataset.load(0).table) == 120


def test_prose_is_text_and_a_repeated_premise_stays_together(frame, draft):
    first = [f"the premise is about the thing {i // 2}" for i in range(120)]
    (dataset,) = draft(frame.assign(one=first, two=[f"it is so {i}" for i in range(120)])).datasets
    assert (dataset.text_columns, dataset.split_group_column) == (["one", "two"], "one")


@pytest.mark.parametrize(("classes", "model"), [(("cat", "dog"), "siglip"), ("01", "dinov2")])
def test_folders_get_their_layout_and_a_frozen_backbone(classes, model, draft, tmp_path):
    for i in range(16):
        folders = ("train", "test")[i % 2], "pq"[i // 2 % 2], classes[i // 4 % 2]
        save_image(tmp_path.joinpath("images", *folders, f"{i}.png"), i)
    study = draft(tmp_path / "images")
    assert study.datasets[0].layout == "{split}/{domain}/{label}"
    (backbone,) = study.config.backbones
    assert backbone.settings["frozen"] and model in backbone.name
    assert ("zero_shot" in [method.name for method in study.config.methods]) == (model == "siglip")


def test_named_images_with_a_rare_class_in_many_domains_can_run(draft, tmp_path):
    pytest.importorskip("transformers", reason="needs the extra `text`")
    rng = np.random.default_rng(0)
    for i in range(144):
        file = tmp_path / "images" / f"d{i % 12}" / ("owl", "cat", "dog")[(i > 11) + (i > 79)]
        file.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(file / f"{i}.png")
    labels = {method.title for method in draft(tmp_path / "images").config.methods}
    assert labels >= {"zero_shot", "wise_ft", "erm_balanced", "erm_random_head"}
    small = f"backbones.0.name={small_clip(tmp_path / 'clip')['name']}"
    run(
        tmp_path / "study.yaml",
        out=tmp_path / "out",
        overrides=[small],
        dry_run=True,
        in_process=True,
    )


def test_listed_images_are_a_manifest_where_they_exist(frame, draft, tmp_path):
    listed = frame[["label", "domain"]].assign(file=[f"{i}.png" for i in range(120)])
    with pytest.raises(InputError, match=r"0\.png is not there"):
        draft(listed)
    save_image(tmp_path / "0.png", 0)
    assert draft(listed).datasets[0].path_column == "file"


def test_a_columns_name_stays_a_name(frame, draft):
    odd = {"label": "no: #1", "domain": "007"}
    (dataset,) = draft(frame.rename(columns=odd).assign(**{"a #b: c": range(120)}), **odd).datasets
    assert (dataset.label_column, dataset.domain_column) == ("no: #1", "007")
    assert list(dataset.load(0).inputs.frame) == ["colour", "x"]


def test_a_column_that_separates_the_classes_is_kept_and_named(frame, draft, caplog):
    study = draft(frame.assign(label=frame["x"] > 0))
    assert list(study.datasets[0].load(0).inputs.frame) == ["colour", "x"]
    assert "x gives the label away" in caplog.text and "lr" not in study.config.train


def test_dates_and_bands_stay_features(frame, draft):
    days = pd.date_range("2021-01-01", periods=120).strftime("%B %d, %Y")
    (dataset,) = draft(frame.assign(seen=days, band=["18-24", "25-34"] * 60)).datasets
    features = dataset.load(0).inputs.frame
    assert (np.diff(features["seen"]) == 1).all() and features["band"].nunique() == 2


@pytest.mark.parametrize(
    ("column", "cells", "fix"),
    [
        ("seen", ["01/02/2021", "03/04/2021"] * 60, "`date_order: dmy`"),
        ("dose", [f"1,{i * 7:03}" for i in range(120)], "`decimal"),
        ("dose", ["unknown", *(i * 0.37 for i in range(119))], "`missing`"),
        ("label", ["NA", "EU"] * 60, "`label_map"),
    ],
)
def test_what_is_in_doubt_is_left_to_the_user(column, cells, fix, frame, draft, caplog):
    (dataset,) = draft(frame.assign(**{column: cells})).datasets
    assert fix in caplog.text
    with pytest.raises(InputError, match=fix):
        dataset.load(0)


def test_lists_of_paths_and_labels_are_a_manifest(draft, tmp_path):
    (folder := tmp_path / "lists").mkdir()
    for domain in "pq":
        for i in range(4):
            save_image(tmp_path / domain / f"a b {i}.png", i)
        lines = (f"{domain}/a b {i}.png {i % 2}\n" for i in range(4))
        (folder / f"{domain}.txt").write_text("".join(lines))
    examples = draft(folder).datasets[0].load(0)
    assert all(path.exists() for path in examples.inputs.paths)
    assert examples.table["label"].tolist() == [*"0101"] * 2


def test_nothing_is_replaced(frame, draft, tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        draft(frame)
    (tmp_path / "study.yaml").rename(schema := tmp_path / "dgbench.schema.json")
    draft(frame)
    assert schema.read_text() == "mine"
