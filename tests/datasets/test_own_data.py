import pandas as pd
import pytest
from PIL import Image

from dgbench.datasets.image_folder import ImageFolder
from dgbench.datasets.own_data import FeatureTable, Manifest, TextTable
from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import example_names, fingerprint, load_examples

HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


def cells(values):
    return values.astype(object).where(values.notna(), None).tolist()


def test_a_manifest_in_any_order_equals_the_folders(tmp_path, file):
    rows = [(d, c, n) for d in ("b", "a") for c in ("dog", "dog-big") for n in ("é 2", "10")]
    for domain, label, name in rows:
        (tmp_path / domain / label).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / domain / label / f"{name}.png")
    lines = "".join(f".\\{d}\\{c}\\{n}.png;{c};{d}\n" for d, c, n in rows)
    listed = Manifest(path=file("Path;Label;Domain\n" + lines)).load(0)
    found = ImageFolder(root=tmp_path).load(0)
    assert listed.inputs == found.inputs
    pd.testing.assert_frame_equal(listed.table[["domain", "label"]], found.table)


def test_columns_play_the_parts_they_are_given(file):
    path = file("x,Y,site,who,fold,family\n1,1,A,7,Train,f\n2,1.0,B,7.0,val,\n3,0,B,NA,,f\n")
    examples = FeatureTable(
        path=path,
        label_column="y",
        domain_column="Site",
        object_column="who",
        split_column="fold",
        split_group_column="family",
    ).load(0)
    assert list(examples.inputs.frame) == ["x"]
    assert {name: cells(values) for name, values in examples.table.iloc[:, 1:].items()} == {
        "label": ["1", "1", "0"],
        "domain": ["A", "B", "B"],
        "object": ["7", "7", None],
        "split": ["train", "validation", None],
        "split_group": ["f", None, "f"],
    }


def test_features_are_numbers_or_categories(file):
    content = (
        ",region,code,ok,note,label,domain\n0,NA,1.0,TRUE,a,y,d\n1,EU,1,false,b,n,d\n2,?,2,,c,n,d"
    )
    examples = FeatureTable(
        path=file(content), categorical_columns=["Code"], drop_columns=["note"]
    ).load(0)
    assert {name: cells(values) for name, values in examples.inputs.frame.items()} == {
        "code": ["1", "1", "2"],
        "ok": [1, 0, None],
        "region": ["NA", "EU", None],
    }
    assert examples.warnings == ["data.csv: a column without a name was left out."]


def test_every_problem_is_named_at_once(file):
    path = file("age,weight,label,domain,split\n1,3 kg,a,x,train\nold,4 kg,,x,0\n2,5 kg,b,x,\n")
    with pytest.raises(InputError) as caught:
        FeatureTable(path=path, drop_columns=["wieght"]).load(0)
    expected = ["Did you mean 'weight'", "'old'", "'3 kg'", "'split' has '0'", "label is missing"]
    for line, part in zip(str(caught.value).splitlines(), expected, strict=True):
        assert part in line


def test_an_id_is_refused_and_a_row_number_left_out(file):
    rows = "".join(f"{i},{i},p{i},{i % 2},d\n" for i in range(30))
    path = file("n,day,patient,label,domain\n" + rows)
    with pytest.raises(InputError, match=r"'patient' has 30 different values.*drop_columns"):
        FeatureTable(path=path).load(0)
    examples = FeatureTable(path=path, drop_columns=["patient"]).load(0)
    assert list(examples.inputs.frame) == ["day"] and "'n' only counts" in examples.warnings[0]
    assert list(FeatureTable(path=path, feature_columns=["n"]).load(0).inputs.frame) == ["n"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_columns": ["x", "label"]}, "is the label"),
        ({"label_map": {0: "well"}}, r"'1' \(.*line 3\).*label_map"),
        ({"object_column": "who"}, "no column 'who'"),
        ({"drop_columns": ["x"]}, "no feature column"),
    ],
)
def test_settings_that_do_not_fit_the_file(file, settings, message):
    with pytest.raises(InputError, match=message):
        FeatureTable(path=file("x,label,domain\n1,0,a\n2,1,b\n"), **settings).load(0)


def test_one_file_per_domain(file, tmp_path):
    pd.DataFrame({"label": [1], "x": [0.5]}).to_parquet(tmp_path / "b.parquet")
    files = {"b": tmp_path / "b.parquet", "a": file("x;label\n2;0\n")}
    examples = FeatureTable(path=files).load(0)
    assert examples.table[["domain", "label"]].to_numpy().tolist() == [["a", "0"], ["b", "1"]]
    assert examples.inputs.frame["x"].tolist() == [2, 0.5]
    with pytest.raises(InputError, match=r"c\.csv lacks 'x'"):
        FeatureTable(path={**files, "c": file("z,label\n1,0\n", "c.csv")}).load(0)


def test_texts_stay_as_written(file):
    path = file('q\ta\tlabel\tdomain\nNA\t"Yes," he said\t0\tx\n007\t\t1\tx\n')
    examples = TextTable(path=path, text_columns=["Q", "a"], quoted=False).load(0)
    assert examples.inputs.frame.to_numpy().tolist() == [["NA", '"Yes," he said'], ["007", ""]]
    assert "line 3" in examples.warnings[0]


def test_the_heart_hospitals(real_data):
    hospitals = ("cleveland", "hungarian", "switzerland", "va")
    examples = FeatureTable(
        path={name: real_data("heart") / f"processed.{name}.data" for name in hospitals},
        columns=HEART.split(),
        label_column="num",
        label_map={0: "healthy", 1: "ill", 2: "ill", 3: "ill", 4: "ill"},
        categorical_columns=["cp"],
    ).load(0)
    counts = pd.crosstab(examples.table["domain"], examples.table["label"])
    assert counts.to_numpy().tolist() == [[164, 139], [188, 106], [8, 115], [51, 149]]
    assert set(examples.inputs.frame["cp"]) == {"1", "2", "3", "4"}
    assert examples.inputs.frame["ca"].isna().sum() == 611


def test_each_domains_file_has_its_own_decimal_mark(file):
    path = {
        "de": file("x;label\n1,5;a\n2,25;b\n", "de.csv"),
        "us": file("x,label\n1.234,a\n2.345,b\n", "us.csv"),
    }
    for decimal in (None, ","):
        features = FeatureTable(path=path, decimal=decimal).load(0).inputs.frame
        assert features["x"].tolist() == [1.5, 2.25, 1.234, 2.345]


def test_a_gap_is_no_class_and_a_doubtful_one_is_refused(file):
    def labels(*written, **settings):
        path = file("x,label,domain\n" + "".join(f"1,{label},d\n" for label in written))
        return cells(FeatureTable(path=path, **settings).load(0).table["label"])

    assert labels("0", "1", "NA") == ["0", "1", None]
    assert labels("ill", "NA", "#N/A", "nan", "N/A", "None", "#DIV/0!") == ["ill", *[None] * 6]
    assert labels("+", "-", "none") == ["+", "-", "none"]
    for name, other in [("NA", "EU"), ("None", "Mild")]:
        with pytest.raises(InputError, match=r"line 3.*`label_map.*`missing_labels"):
            labels(other, name)
        assert labels(other, name, "nan", label_map={name: name}) == [other, name, None]
        assert labels(other, name, missing_labels=[name]) == [other, None]


def test_a_gap_is_no_domain_but_north_america_is(file):
    def domains(*written):
        path = file("x,label,domain\n" + "".join(f"1,a,{name}\n" for name in written))
        return set(FeatureTable(path=path).load(0).table["domain"])

    assert domains("NA", *["EU", "APAC"] * 5) == {"NA", "EU", "APAC"}
    assert domains(*["NA", "Europe"] * 5) == {"NA", "Europe"}
    for gap in ("NA", "#N/A", "nan"):
        with pytest.raises(InputError, match=f"'{gap}' at .*line 2"):
            domains(gap, *["Lyon", "Nice"] * 5)
    with pytest.raises(InputError, match="line 4 is a total"):
        domains("Lyon", "Nice", "Total")


def test_a_column_with_another_use_plays_no_part_by_its_name(file):
    path = file("x,split,object,label,domain\n1,left,2,a,d\n2,right,3,b,d\n")
    examples = FeatureTable(path=path, feature_columns=["object"], drop_columns=["split"]).load(0)
    assert list(examples.inputs.frame) == ["object"]
    assert list(examples.table) == ["origin", "label", "domain"]


def test_a_label_map_may_tell_labels_apart_by_case(file):
    path = file("x,label,domain\n1,m,d\n2,M,d\n3,F,d\n")
    table = FeatureTable(path=path, label_map={"m": "0", "M": "1", "f": "2"}).load(0).table
    assert table["label"].tolist() == ["0", "1", "2"]


def test_an_unnamed_column_can_be_asked_for(file):
    path = file("Unnamed: 0,label,domain\n4,a,d\n2,b,d\n")
    features = FeatureTable(path=path, feature_columns=["Unnamed: 0"]).load(0).inputs.frame
    assert features["unnamed: 0"].tolist() == [4, 2]


def test_a_header_under_other_names_is_pointed_out(file):
    path = file("age,ill,site\n1,a,d\n2,b,d\n")
    with pytest.raises(InputError, match="skip_rows: 1"):
        FeatureTable(path=path, columns=["x", "label", "domain"]).load(0)


def test_a_missing_label_hides_no_missing_image(file):
    path = file("path,label,domain\na.png,,d\nb.png,cat,e\n")
    errors = "\n".join(inspect_data(Manifest(path=path)).errors)
    assert "line 2: the label is missing" in errors
    assert "b.png" in errors


def test_the_fingerprint_is_the_one_that_stored_trials_have(file):
    path = file('x,kind,label,domain,split\n1.5,é,a,d,train\n,"b ""c""",b,e,\n-2,?,a,e,dev\n')
    assert fingerprint(FeatureTable(path=path)) == "f6ac0ef2f62a0c73"
    assert fingerprint(TextTable(path=path, text_columns="kind")) == "0fa2ec2e05210960"


@pytest.mark.parametrize("price", ["USD 1{}", "R$ 1{},50", "EUR1{}", "Rs. 1{}", "pH 7.{}"])
def test_amounts_taken_as_categories_are_refused(file, price):
    rows = "".join(f"{price.format(i % 3)};GRP{i % 3};{i % 2};d\n" for i in range(6))
    path = file("price;grade;label;domain\n" + rows)
    with pytest.raises(InputError, match=r"'price' holds amounts.*line 2.*`categorical_columns`"):
        FeatureTable(path=path).load(0)
    assert not FeatureTable(path=path, categorical_columns=["price"]).load(0).warnings


def test_unlabelled_rows_are_refused_or_left_out_with_a_count(file):
    path = {
        "a": file("x;label\n1,5;0\nlost;NA\n", "a.csv"),
        "b": file("x,label\n2,\n3,1\n", "b.csv"),
    }
    for dataset in (FeatureTable(path=path), TextTable(path=path, text_columns="x")):
        with pytest.raises(InputError, match="`skip_unlabelled: true`"):
            load_examples(dataset, 0)
    examples = load_examples(FeatureTable(path=path, skip_unlabelled=True), 0)
    assert examples.inputs.frame["x"].tolist() == [1.5, 3]
    assert example_names(examples).tolist() == ["a.csv, line 2", "b.csv, line 3"]
    assert "2 of 4 rows" in examples.warnings[0]
    with pytest.raises(InputError, match="every row"):
        FeatureTable(path=file("x,label,domain\n1,,d\n"), skip_unlabelled=True).load(0)


def test_a_split_map_names_splits_and_leaves_rows_out(file):
    path = file("x,label,domain,split\n1,a,d,0\n2,b,d,1.0\n3,,d,NA\n4,a,d,\n5,b,d,test\n")
    examples = FeatureTable(path=path, split_map={0: "train", 1: "val", "NA": None}).load(0)
    assert cells(examples.table["split"]) == ["train", "validation", None, "test"]
    assert examples.warnings == ["`split_map` leaves out 1 of 5 rows."]
    with pytest.raises(InputError, match=r"'1.0' .*`split_map`"):
        FeatureTable(path=path, split_map={0: "train"}).load(0)
    with pytest.raises(InputError, match="`split_column`"):
        FeatureTable(path=file("x,label,domain\n1,a,d\n"), split_map={0: "train"}).load(0)


def test_null_in_a_study_ignores_the_column_of_splits(file):
    def dataset(path, **settings):
        entry = {"name": "table", "path": path, **settings}
        return read_study({"datasets": [entry], "backbones": ["mlp"], "methods": ["erm"]}).datasets[
            0
        ]

    path = file("x,label,domain,split\n1,a,d,left\n2,b,d,right\n")
    with pytest.raises(InputError, match=r"`split_map`.*`split_column: null`"):
        dataset(path).load(0)
    ignoring = dataset(path, split_column=None)
    for one in (ignoring, FeatureTable.model_validate(ignoring.model_dump(mode="json"))):
        assert "split" not in one.load(0).table and list(one.load(0).inputs.frame) == ["x"]

    # A stored spec has null for the default, and without such a column null changes no id.
    path = file("x,label,domain,split\n1,a,d,train\n2,b,d,test\n", "b.csv")
    assert "split" in FeatureTable.model_validate(dataset(path).model_dump()).load(0).table
    path = file("x,label,domain\n1,a,d\n2,b,d\n", "c.csv")
    assert fingerprint(dataset(path, split_column=None)) == fingerprint(dataset(path))


def test_a_regressions_labels_are_numbers(file):
    def labels(*written, **settings):
        path = file("x;label;domain\n" + "".join(f"0;{label};d\n" for label in written))
        dataset = FeatureTable(path=path, task="regression", **settings)
        return load_examples(dataset, 0).table["label"].tolist()

    assert labels("1,5", "1.200", "0", missing=[0], missing_labels=["NA"]) == [1.5, 1200, 0]
    assert labels("2", "-9", "NA", missing_labels=[-9], skip_unlabelled=True) == [2]
    assert labels("low", "high", label_map={"low": 1, "high": 2.5}) == [1, 2.5]
    with pytest.raises(InputError, match=r"'high' \(.*line 3\).*`task: regression`"):
        labels("1", "high")


def test_a_manifests_paths_may_start_elsewhere(file, tmp_path):
    dataset = Manifest(path=file("path,label,domain\na/1.png,cat,d\n"), root=tmp_path / "images")
    assert dataset.load(0).inputs.paths == [tmp_path / "images/a/1.png"]


def test_the_wages_are_what_pandas_reads(real_data):
    path = real_data("gss_wages") / "gss_wages.csv.gz"
    settings = {"label_column": "realrinc", "domain_column": "year", "skip_unlabelled": True}
    examples = load_examples(FeatureTable(path=path, task="regression", **settings), 0)
    expected = pd.read_csv(path, float_precision="round_trip").dropna(subset="realrinc")
    assert len(expected) == 37_887
    assert examples.table["label"].tolist() == expected["realrinc"].tolist()
    for name, values in examples.inputs.frame.items():
        assert cells(values) == cells(expected[name])


def test_a_code_for_a_missing_feature_is_doubted_among_amounts(file):
    path = file("x,label,domain\n-9,2,a\n1,-9.0,a\n2,5,b\n")
    settings = {"path": path, "task": "regression", "missing": [-9]}
    with pytest.raises(InputError, match=r"-9.0 at .*line 3.*`missing_labels`"):
        FeatureTable(**settings).load(0)
    mended = FeatureTable(**settings, missing_labels=[-9], skip_unlabelled=True).load(0)
    assert mended.table["label"].tolist() == [2, 5]
