import json
import shutil

import pandas as pd
import pytest

from dgbench.datasets.celeba import CelebA
from dgbench.datasets.multinli import MultiNLI
from dgbench.datasets.waterbirds import ARCHIVE, Waterbirds
from dgbench.harness.core import InputError

BIRD = "001.Black_footed_Albatross/Black_Footed_Albatross_0046_18.jpg"


def with_one_bird(folder):
    (folder / BIRD).parent.mkdir(parents=True)
    (folder / BIRD).touch()
    return folder


def test_waterbirds_has_the_published_group_counts(real_data, tmp_path):
    shutil.copy(real_data("waterbirds") / "metadata_waterbirds.csv", with_one_bird(tmp_path))
    counts = Waterbirds(root=tmp_path).load(0).table.groupby(["split", "label", "domain"]).size()
    assert counts["train"].tolist() == [3498, 184, 56, 1057]
    assert counts["validation"].tolist() == [467, 466, 133, 133]
    assert counts["test"].tolist() == [2255, 2255, 642, 642]


def test_waterbirds_as_its_archive_unpacks(tmp_path):
    folder = with_one_bird(tmp_path / ARCHIVE)
    header = "img_id,img_filename,y,split,place,place_filename\n"
    (folder / "metadata.csv").write_text(f"{header}1,{BIRD},1,2,0,/b/bamboo/1.jpg\n")
    examples = Waterbirds(root=tmp_path).load(0)
    assert examples.table.iloc[0, 1:].tolist() == ["waterbird", "land", "test"]
    assert examples.inputs.paths == [folder / BIRD]
    (folder / BIRD).unlink()
    with pytest.raises(InputError, match="none of the images"):
        Waterbirds(root=tmp_path).load(0)


@pytest.mark.parametrize("suffix", ["txt", "csv"])
def test_celeba_in_both_spellings(real_data, tmp_path, suffix):
    for file in real_data("celeba").glob(f"*.{suffix}"):
        shutil.copy(file, tmp_path)
    (tmp_path / "img_align_celeba").mkdir()
    examples = CelebA(root=tmp_path).load(0)
    raw = pd.read_csv(real_data("celeba") / "list_attr_celeba.csv")
    assert (examples.table["label"] == "blond_hair").tolist() == (raw["Blond_Hair"] == 1).tolist()
    assert (examples.table["domain"] == "male").tolist() == (raw["Male"] == 1).tolist()
    assert set(examples.table["split"]) == {"train"}
    assert [path.name for path in examples.inputs.paths] == raw["image_id"].tolist()


def test_celeba_with_other_attributes(tmp_path):
    (tmp_path / "list_attr_celeba.txt").write_text("2\nBald Young \n1.jpg  1 -1\n2.jpg -1  1\n")
    (tmp_path / "list_eval_partition.txt").write_text("2.jpg 2\n1.jpg 1\n")
    nested = tmp_path / "img_align_celeba" / "img_align_celeba"
    nested.mkdir(parents=True)
    examples = CelebA(root=tmp_path, label_column="Bald", attribute="Young").load(0)
    assert examples.table.iloc[:, :3].to_numpy().tolist() == [
        ["bald", "not_young", "validation"],
        ["not_bald", "young", "test"],
    ]
    assert examples.inputs.paths[0] == nested / "1.jpg"


@pytest.mark.parametrize("dataset", [Waterbirds, CelebA, MultiNLI])
def test_absent_files_say_where_to_get_them(dataset, tmp_path):
    with pytest.raises(InputError, match="https://"):
        dataset(root=tmp_path).load(0)


@pytest.mark.parametrize("suffix", ["txt", "jsonl"])
def test_multinli_in_the_official_files(tmp_path, suffix):
    header = ("gold_label", "sentence1", "sentence2", "genre")
    files = {
        "train": [("neutral", '"Open quote', "NO, never.", "fiction"), ("-", "a", "b", "slate")],
        "dev_matched": [("entailment", "n/a", "I do not know, no-one does", "fiction")],
        "dev_mismatched": [("contradiction", "Nothing", "Nobody!", "letters")],
    }
    for name, rows in files.items():
        lines = ["\t".join(row) for row in (header, *rows)]
        if suffix == "jsonl":
            lines = [json.dumps(dict(zip(header, row, strict=True))) for row in rows]
        (tmp_path / f"multinli_1.0_{name}.{suffix}").write_text("\n".join(lines))
    examples = MultiNLI(root=tmp_path).load(0)
    assert examples.table[["label", "domain", "split"]].to_numpy().tolist() == [
        ["neutral", "negation", "train"],
        ["entailment", "no_negation", "validation"],
        ["contradiction", "negation", "test"],
    ]
    assert examples.inputs.frame["premise"].tolist() == ['"Open quote', "n/a", "Nothing"]


def test_real_pairs_are_split_by_premise(real_data):
    examples = MultiNLI(root=real_data("multinli")).load(0)
    tested = examples.table["split"] == "test"
    premises = examples.inputs.frame["premise"]
    assert len(tested) == 10071
    assert tested.mean() == pytest.approx(0.2, abs=0.02)
    assert set(premises[tested]).isdisjoint(premises[~tested])
    assert examples.table["split_group"].nunique() == premises.nunique()


def test_genres_are_held_out_in_turn_and_lose_no_pairs(real_data):
    dataset = MultiNLI(root=real_data("multinli"), attribute="genre")
    table = dataset.load(0).table
    assert dataset.targets == "each"
    assert table["domain"].nunique() == 10
    assert table["split"].isna().all()


def test_the_original_layout_drops_pairs_without_a_label(real_data):
    file = "multinli_1.0_dev_matched.head10.txt"
    assert len(MultiNLI(root=real_data("multinli"), file=file).load(0).table) == 9
