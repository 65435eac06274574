"""Filling the feature cache, before the trials that need it."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial

from dgbench.harness.console.progress import progress_display
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import State
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.training.devices import device_for, torch_switches
from dgbench.harness.training.extraction import Extractor
from dgbench.harness.training.feature_sets import Compute, FeatureSet, Portion


def extract_features(
    jobs: Iterable[Job], progress: bool, plugins: Sequence[Plugin] = (), on_ray: bool = False
) -> None:
    """Compute what the jobs' frozen backbones lack, with the jobs' own resources."""
    for job in _distinct_extractions(jobs):
        features = FeatureSet(job.spec)
        if on_ray:
            from dgbench.harness.cluster.extractors import compute_on_ray

            compute: Compute = partial(compute_on_ray, job, plugins)
        else:
            compute = Extractor(features, device_for(job.gpus)).compute_all
        with torch_switches(job.threads, precision=features.precision):
            features.fill(partial(_with_progress, compute, progress), bool(job.gpus))


def _distinct_extractions(jobs: Iterable[Job]) -> list[Job]:
    found: dict[str, Job] = {}
    for job in jobs:
        for spec in job.spec.chain():
            if spec.backbone.get("frozen"):
                trunk = spec.backbone | dict.fromkeys(("dropout", "width", "depth"))
                drawn = DATASETS[spec.dataset.name].generated and [spec.dataset.settings, spec.seed]
                key = digest([spec.fingerprint, drawn, trunk, spec.train["precision"]])
                found.setdefault(key, replace(job, spec=spec))
    return list(found.values())


def _with_progress(
    compute: Compute, shown: bool, portions: list[Portion]
) -> Generator[tuple[Portion, Vectors], None, None]:
    total = sum(len(batch) for portion in portions for batch in portion)
    counts: Counter[State] = Counter()
    what = "examples through the frozen backbone"
    with progress_display(counts, lambda: total - counts["done"], shown, what) as on_change:
        for portion, features in compute(portions):
            yield portion, features
            counts["done"] += len(features)
            on_change()
