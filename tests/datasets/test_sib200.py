import numpy as np
import pandas as pd
import pytest

from dgbench.datasets.sib200 import SIB200
from dgbench.harness import InputError, check_dataset
from dgbench.harness.config.reading import read_study
from dgbench.harness.data.loading import examples_digest, fingerprint, load_examples
from dgbench.harness.data.splits import make_split

LANGUAGES = ["deu_Latn", "eng_Latn", "fra_Latn", "hin_Deva"]
ROLES = {"sources": ["eng_Latn", "deu_Latn"], "targets": ["hin_Deva"]}


@pytest.fixture
def rows():
    rng, numbers = np.random.default_rng(0), np.arange(50)
    sentences = {
        "sentence": numbers,
        "split": np.repeat(["train", "dev", "test"], [30, 10, 10]),
        "topic": np.resize(["travel", "science/technology"], 50),
    }
    frame = pd.concat(pd.DataFrame({**sentences, "language": name}) for name in LANGUAGES)
    return frame.assign(text=[f'"{rng.bytes(8).hex()}", he said' for _ in range(len(frame))])


@pytest.fixture
def root(rows, tmp_path):
    rows.to_csv(tmp_path / "sib200.csv", index=False)
    return tmp_path


def sentences(dataset, seed):
    """Those that train or validate, and those that are tested."""
    table = load_examples(dataset, seed).table
    split = make_split(table, dataset, seed)
    seen = np.concatenate([split.train, split.parts["validation"]])
    return set(table["object"][seen]), list(table["object"][split.parts["target"]])


@pytest.mark.parametrize("parent", ["", "data", "data/annotated", "sib-200-main/data/annotated"])
def test_every_layout_gives_the_same_examples(parent, rows, root):
    for (language, split), part in rows.sample(frac=1, random_state=0).groupby(
        ["language", "split"]
    ):
        (folder := root / "copy" / parent / language).mkdir(parents=True, exist_ok=True)
        part = part.rename(columns={"sentence": "index_id", "topic": "category"})
        part[["index_id", "category", "text"]].to_csv(
            folder / f"{split}.tsv", sep="\t", index=False
        )
    one, other = (load_examples(SIB200(root=place), 0) for place in (root, root / "copy"))
    assert len(one.table) == 200 and examples_digest(one) == examples_digest(other)
    check_dataset("sib200", root=root / "copy")


def test_only_the_languages_in_use_are_read(root):
    assert SIB200(root=root, **ROLES).domains() == ["deu_Latn", "eng_Latn", "hin_Deva"]
    assert SIB200(root=root, targets="hin_Deva").domains() == LANGUAGES
    with pytest.raises(InputError, match="Did you mean 'eng_Latn'"):
        SIB200(root=root, sources=["eng_latn", "deu_Latn"]).load(0)


@pytest.mark.parametrize("given", [{}, {"sources": "*_Latn"}, ROLES])
def test_a_trial_reads_what_its_study_did(given, root):
    study = SIB200(root=root, **given)
    settled = study.model_dump(mode="json") | {"sources": ["eng_Latn"], "targets": ["deu_Latn"]}
    assert fingerprint(SIB200(**settled)) == fingerprint(study)


@pytest.mark.parametrize("validation_domains", [None, ["fra_Latn"]])
@pytest.mark.parametrize("folds", [None, 4])
def test_no_tested_sentence_is_seen_in_any_language(folds, validation_domains, root):
    dataset = SIB200(root=root, test_folds=folds, validation_domains=validation_domains, **ROLES)
    splits = [sentences(dataset, seed) for seed in range(7, 11)]
    for seen, tested in splits:
        assert not seen & set(tested) and len(seen) + len(tested) == 50
    every = sorted(int(sentence) for _, tested in splits for sentence in tested)
    assert every == (list(range(50)) if folds else sorted(4 * list(range(40, 50))))


def test_folds_that_cannot_be_fair_are_refused(root, slab):
    with pytest.raises(InputError, match="only 50 objects"):
        sentences(SIB200(root=root, test_folds=51, **ROLES), 0)
    dataset = {"name": "sib200", "root": str(root), "test_folds": 5}
    with pytest.raises(InputError, match="what other seeds test"):
        read_study(slab(datasets=[dataset], search={"samples": 2, "mode": "once"}))


def test_five_seeds_test_each_real_sentence_once(real_data):
    dataset = SIB200(root=real_data("sib200"), test_folds=5, **ROLES)
    tested = [sentence for seed in range(5) for sentence in sentences(dataset, seed)[1]]
    assert len(tested) == len(set(tested)) == 1004
