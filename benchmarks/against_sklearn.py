"""`init` and `run` with no edits on real tables and texts, beside scikit-learn's defaults.

    python benchmarks/against_sklearn.py [SET]... [--rows N] [--seeds N]

The sets lie in DGBENCH_DATA. For each target, dgbench's figure is that of the row with the best
source validation, as a mean over seeds. scikit-learn fits on all of the same source examples,
those for validation too, and its best model is chosen with hindsight. Both are scored here on the
same test examples, as a mean over domains. The interval resamples those examples and the seeds.
Run it again with the same --out to resume.
"""

import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import options
from scipy.stats import rankdata
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dgbench.harness import init, predictions, run, trials
from dgbench.harness.config.reading import read_study
from dgbench.harness.config.schema import Search
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.data.loading import example_names, load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.planning.scenarios import load_scenarios

# The file, the label, the domain, and the columns that would not be known when predicting.
SETS = {
    "heart": ("processed.*.data", "ill", "hospital", []),
    "chem97": ("chem97.csv.gz", "score", "lea", []),
    "gss_wages": ("gss_wages.csv.gz", "realrinc", "year", []),
    "mpls_stops": (
        "mpls_stops.csv.gz",
        "personSearch",
        "neighborhood",
        ["vehicleSearch", "citationIssued"],
    ),
    "multinli": ("taxinli10k.tsv", "label", "genre", []),
    "sib200": ("sib200.csv", "topic", "language", []),
    "amazon_reviews": ("amazon_reviews.csv.gz", "label", "category", ["rating"]),
}
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
KEPT_TOGETHER = {"multinli": "prem", "sib200": "sentence"}  # in a sample
RESAMPLES = 200


def users_table(name: str, rows: int | None) -> pd.DataFrame:
    pattern, _, _, unknown = SETS[name]
    files = sorted((folder := data_folder(name)).glob(pattern))
    if not files:
        raise SystemExit(f"{folder} has no {pattern}. Set DGBENCH_DATA.")
    if name == "heart":
        parts = [pd.read_csv(f, names=HEART.split()).assign(hospital=f.stem[10:]) for f in files]
        table = pd.concat(parts, ignore_index=True)
        table["ill"] = table.pop("num") > 0
    elif name == "multinli":
        table = pd.read_csv(files[0], sep="\t", quoting=3, keep_default_na=False)
        table = table[["prem", "hyp", "label", "genre"]]
    else:
        table = pd.read_csv(files[0], dtype=str, keep_default_na=False).drop(columns=unknown)
    units = pd.factorize(table.get(KEPT_TOGETHER.get(name), table.index))[0]
    draws = np.random.default_rng(0).permutation(units.max() + 1)[units] / (units.max() + 1)
    return table[draws < (rows or len(table)) / len(table)]


def rivals(is_text: bool, regression: bool) -> dict[str, object]:
    if is_text:
        words, pairs = (
            TfidfVectorizer(ngram_range=(1, n), min_df=2, sublinear_tf=True) for n in (1, 2)
        )
        return {
            "TF-IDF, LogisticRegressionCV": make_pipeline(
                words, linear_model.LogisticRegressionCV()
            ),
            "TF-IDF with pairs, C=10": make_pipeline(pairs, linear_model.LogisticRegression(C=10)),
        }
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=numbers,
    )
    line = linear_model.RidgeCV() if regression else linear_model.LogisticRegressionCV()
    kind = "Regressor" if regression else "Classifier"
    return {
        type(line).__name__: make_pipeline(columns, line),
        "HistGradientBoosting": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
    }


def rivals_outputs(study: Path, metric: str) -> pd.DataFrame:
    """Each test example's label, domain and held-out fold, and each rival's output for it."""
    parts = []
    for scenario in load_scenarios(read_study(study))[0]:
        examples = load_examples(scenario.dataset, 0)
        split, x = make_split(examples.table, scenario.dataset, 0), examples.inputs.frame
        known, test = np.union1d(split.train, split.parts["validation"]), split.parts["target"]
        x = x.agg(" ".join, axis=1) if scenario.kind == "text" else x
        table = examples.table.set_axis(example_names(examples))
        part = table.iloc[test][["label", "domain"]].assign(fold=str(sorted(scenario.targets)))
        for name, model in rivals(scenario.kind == "text", scenario.task == "regression").items():
            with warnings.catch_warnings(action="ignore"):
                model.fit(x.iloc[known], table["label"].iloc[known])
            rows = x.iloc[test]
            part[name] = (
                model.predict_proba(rows)[:, 1] if metric == "auroc" else model.predict(rows)
            )
        parts.append(part)
    return pd.concat(parts)


def picked_outputs(results: Path, metric: str, tested: pd.DataFrame) -> tuple[pd.DataFrame, dict]:
    """For each seed, the outputs of the row that source validation picks for each fold."""
    chosen = trials(results).query(f"chosen and seed != {Search().seed}")  # not the search's own
    chosen = chosen.assign(fold=[str(sorted(targets)) for targets in chosen["targets"]])
    scores = chosen.pivot_table(f"source_{metric}", "fold", "label")
    picks = scores.idxmin(axis=1) if metric == "rmse" else scores.idxmax(axis=1)
    outputs = {}
    for seed in sorted(set.intersection(*(set(chosen.seed[chosen.label == p]) for p in picks))):
        parts = []
        for label in picks.unique():
            found = predictions(results, method=label, seed=seed).set_index("example")
            column = f"p({max(tested['label'])})" if metric == "auroc" else "prediction"
            parts.append(found[column][tested.index[tested["fold"].map(picks) == label]])
        outputs[seed] = pd.concat(parts)[tested.index]
    return pd.DataFrame(outputs), picks.value_counts().to_dict()


def figures(metric: str, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Of one domain, for each column of `outputs`."""
    if metric == "rmse":
        return np.sqrt(np.mean((outputs - labels[:, None]) ** 2, axis=0))
    if metric == "accuracy":
        return 100 * np.mean(outputs == labels[:, None], axis=0)
    if metric == "balanced_accuracy":
        recalls = [np.mean(outputs[labels == one] == one, axis=0) for one in set(labels)]
        return 100 * np.mean(recalls, axis=0)
    positives, negatives = labels.sum(), (~labels).sum()
    wins = rankdata(outputs, axis=0)[labels].sum(axis=0) - positives * (positives + 1) / 2
    return 100 * wins / (positives * negatives or np.nan)


def compare(metric: str, tested: pd.DataFrame, ours: pd.DataFrame) -> dict[str, object]:
    theirs, labels = tested.drop(columns=["label", "domain", "fold"]), tested["label"].to_numpy()
    labels = labels == labels.max() if metric == "auroc" else labels
    outputs, n = np.hstack([theirs, ours]), theirs.shape[1]
    domains, rng = tested.groupby("domain").indices.values(), np.random.default_rng(0)

    def means(domains: object) -> np.ndarray:
        return np.nanmean(
            [figures(metric, labels[rows], outputs[rows]) for rows in domains], axis=0
        )

    found = means(domains)
    best = found[:n].argmin() if metric == "rmse" else found[:n].argmax()
    draws = (means(rng.choice(rows, len(rows)) for rows in domains) for _ in range(RESAMPLES))
    noise = np.std([rng.choice(one[n:], len(one) - n).mean() - one[best] for one in draws])
    gap = found[n:].mean() - found[best]
    is_better = (gap < 0) == (metric == "rmse")
    return {
        "metric": metric,
        "test examples": len(tested),
        "seeds": ours.shape[1],
        "dgbench": found[n:].mean(),
        **dict(zip(theirs, found[:n], strict=True)),
        "gap": gap,
        "95% margin": 1.96 * noise,
        "verdict": "level" if abs(gap) <= 1.96 * noise else "better" if is_better else "worse",
    }


def measure(name: str, folder: Path, rows: int | None, seeds: int | None) -> dict[str, object]:
    folder.mkdir(parents=True, exist_ok=True)
    if not (study := folder / "study.yaml").exists():
        users_table(name, rows).to_csv(folder / f"{name}.csv", index=False)
        init(folder / f"{name}.csv", label=SETS[name][1], domain=SETS[name][2], out=study)
    began, overrides = time.process_time(), [f"seeds={seeds}"] if seeds else []
    run(study, out=folder / "results", overrides=overrides, in_process=True)
    seconds, read = time.process_time() - began, read_study(study)
    usual = "rmse" if read.datasets[0].task == "regression" else "accuracy"
    metric = (read.config.metrics or [usual])[0]
    tested = rivals_outputs(study, metric)
    ours, picks = picked_outputs(folder / "results", metric, tested)
    return compare(metric, tested, ours) | {"picked": picks, "CPU seconds": round(seconds)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--rows", type=int, help="take a sample of about this many")
    parser.add_argument("--seeds", type=int, help="in place of the study's")
    parser.add_argument("--out", type=Path, default=Path("results/against_sklearn"))
    given = parser.parse_args()
    if unknown := set(given.sets) - set(SETS):
        parser.error(f"no such set: {', '.join(unknown)}")
    for name in given.sets:
        folder = given.out / f"{name}-{given.rows or 'all'}"
        if not (done := folder / f"figures-{given.seeds or 'auto'}.json").exists():
            done.write_text(json.dumps(measure(name, folder, given.rows, given.seeds), indent=1))
        print(name, done.read_text(), flush=True)


if __name__ == "__main__":
    main()
