import numpy as np
import pandas as pd
import pytest
import torch

from dgbench.harness.core.matches import Tags
from dgbench.harness.matching.evidence import shares_objects

DRAWS = {
    "one column": lambda rng, n: rng.normal(size=(n, 1)),
    "many columns": lambda rng, n: rng.normal(size=(n, 200)),
    "heavy tails": lambda rng, n: rng.standard_t(2, size=(n, 6)),
    "few values": lambda rng, n: rng.integers(3, size=(n, 3)),
    "yes or no": lambda rng, n: rng.integers(2, size=(n, 10)),
    "constant": lambda rng, n: np.ones((n, 4)),
}


def judged(domains):
    sizes = [len(points) for points in domains]
    labels = np.concatenate([np.arange(size) % 2 for size in sizes])
    tags = Tags(labels, np.repeat(range(len(sizes)), sizes), np.full(len(labels), -1))
    return shares_objects(torch.tensor(np.concatenate(domains), dtype=torch.float32), tags)


def views(rng, shared, n=200):
    """Three domains, each with an offset and noise of its own."""
    common = rng.normal(size=(round(shared * n), 30))
    objects = (np.vstack([common, rng.normal(size=(n - len(common), 30))]) for _ in range(3))
    return [rows + rng.normal(0, 0.5, rows.shape) + rng.normal(0, 3, 30) for rows in objects]


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("sizes", [(300, 300, 300), (400, 12), (30, 30), (4, 3), (40, *[2] * 50)])
@pytest.mark.parametrize("scale", [1, 0.3])
def test_independent_domains_show_none(kind, sizes, scale):
    rng = np.random.default_rng(0)
    draws = ([DRAWS[kind](rng, n) * scale**i for i, n in enumerate(sizes)] for _ in range(5))
    assert not any(map(judged, draws))


@pytest.mark.parametrize(("shared", "found"), [(1, True), (0.5, True), (0, False)])
def test_noisy_views_of_the_same_objects_are_found(shared, found):
    assert judged(views(np.random.default_rng(0), shared)) == found


@pytest.mark.parametrize("shared", [0, 1])
def test_without_evidence_the_assignment_is_erm(shared, train, records, tmp_path):
    frame = pd.DataFrame(np.concatenate(views(np.random.default_rng(0), shared))).add_prefix("x")
    frame.assign(label=frame.index % 2, domain=frame.index // 200).to_csv(
        tmp_path / "rows.csv", index=False
    )
    phase1 = {"matcher": "assignment", "epochs": 0}
    study = {
        "datasets": [{"name": "table", "path": str(tmp_path / "rows.csv"), "targets": ["2"]}],
        "backbones": ["mlp"],
        "methods": [
            "erm",
            {"name": "matchdg", "phase1": phase1},
            {"name": "matchdg", "label": "always", "phase1": phase1 | {"needs_evidence": False}},
        ],
        "train": {"epochs": 2},
    }
    by_key = {
        r.spec.method.settings.get("phase1", {}).get("needs_evidence"): r
        for r in records(train(study))
    }
    erm, checked, always = (by_key[key].digests["weights"] for key in (None, True, False))
    assert checked == (always if shared else erm) and erm != always
    assert bool(by_key[True].notes) == (not shared)
