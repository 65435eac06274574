"""Takes one of our methods through the steps that DomainBed's class took, and compares weights.

`reference_fixtures/rows.safetensors` and `images.safetensors` hold the batches, shaped (steps,
domains, examples, ...). Each other file is one run of a DomainBed class on `tiny_trunk`:

- `start/NAME` and `end/NAME`: its weights before and after, under its own names;
- `plain/NAME`: where DomainBed's ERM ends from the same start;
- `draws/STEP`: what it drew from NumPy in that step. Torch is seeded with the step's number;
- the metadata's `run`: the class, its commit and hyperparameters, the batches and the steps.
"""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from dgbench.harness.config.reading import read_study
from dgbench.harness.core import BackboneFamily, Batch, Dataset, Examples, ImageArray, Rows, Trunk
from dgbench.harness.core.registry import BACKBONES, DATASETS
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.trial import new_record

FIXTURES = Path(__file__).with_name("reference_fixtures")
TOLERANCE = 1e-5  # on every weight, in float32
SENSITIVITY = 100  # plain ERM must end this many tolerances away
USUAL_NAMES = {"featurizer.body": "network.features.body", "classifier": "network.head"}
N_FEATURES, N_CLASSES = 7, 3


def tiny_trunk(shape):
    """Smooth, so that rounding flips no unit on or off."""
    if len(shape) == 1:
        return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, N_FEATURES))
    pooled = nn.Conv2d(shape[0], 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*pooled, nn.Linear(8, N_FEATURES))


class TinyTrunk(BackboneFamily):
    inputs = ("rows", "images")

    def build(self, shape):
        return Trunk(tiny_trunk(shape), N_FEATURES)


class Stage(Dataset):
    """Gives the task its shapes and counts. The batches come from the fixture."""

    shape: list[int]
    n_sources: int

    def load(self, seed):
        rng, places = np.random.default_rng(0), np.arange((self.n_sources + 1) * 60)
        table = pd.DataFrame({"domain": (places // 60).astype(str), "label": places % N_CLASSES})
        values = rng.integers(256, size=(len(table), *self.shape), dtype=np.uint8)
        if len(self.shape) > 1:
            return Examples(table, ImageArray(values))
        return Examples(table, Rows(pd.DataFrame(values / 255).add_prefix("x")))


@contextmanager
def registered():
    DATASETS.register("stage")(Stage)
    BACKBONES.register("tiny_trunk")(TinyTrunk)
    try:
        yield
    finally:
        DATASETS.forget(__name__)
        BACKBONES.forget(__name__)


def untrained_loop(method, train, shape=(5,), n_sources=3):
    """The engine's own loop, task and optimisers for a study's entry under `methods`."""
    data = {"name": "stage", "shape": shape, "n_sources": n_sources, "targets": [str(n_sources)]}
    config = {"datasets": [data], "backbones": ["tiny_trunk"], "methods": [method], "train": train}
    with registered(), tempfile.TemporaryDirectory() as out:
        study = read_study(config)
        cell = make_plan(study, load_scenarios(study)[0], Hardware([Node(1, 0)], False)).cells[0]
        job = cell.job(cell.draws[0].trial)
        return build_loop(job, new_record(job), Store(Path(out)), RepresentationBank())


class Reference:
    """One run of a DomainBed class. `names` adds to the map from its prefixes to ours."""

    def __init__(self, case, names=None):
        path = FIXTURES / f"{case}.safetensors"
        with safe_open(path, "pt") as file:
            self.run = json.loads(file.metadata()["run"])
        self.tensors = load_file(path)
        self.names = USUAL_NAMES | (names or {})
        batches = load_file(FIXTURES / f"{self.run['batches']}.safetensors")
        self.x, self.y = (batches[key][: self.run["steps"], : self.run["domains"]] for key in "xy")

    def weights(self, moment):
        """Those at `start`, `end` or `plain` that have a name of ours, under that name."""
        return {
            ours + key.removeprefix(f"{moment}/{theirs}"): value
            for key, value in self.tensors.items()
            for theirs, ours in self.names.items()
            if f"{key}.".startswith(f"{moment}/{theirs}.")
        }

    def follow(self, method, before_step=None):
        """Our method, once it has taken the same steps from the same start."""
        hparams, (steps, n_domains, size) = self.run["hparams"], self.y.shape
        train = {"steps": steps, "batch_size": size, "optimizer": "adam"}
        train |= {key: hparams[key] for key in ("lr", "weight_decay")}
        loop = untrained_loop(method, train, self.x.shape[3:], n_domains)
        assert not loop.method.load_state_dict(self.weights("start"), strict=False).unexpected_keys
        domain = torch.arange(n_domains).repeat_interleave(size)
        for step, (x, y) in enumerate(zip(self.x, self.y, strict=True)):
            if before_step:
                before_step(loop.method, self.tensors.get(f"draws/{step}"))
            torch.manual_seed(step)
            loop.step(Batch(x.flatten(0, 1), y.flatten(), domain, n_domains))
        return loop.method


def gap(weights, others):
    return max((others[name] - value).abs().max().item() for name, value in weights.items())


def assert_matches(case, method, *, names=None, before_step=None, tolerance=TOLERANCE):
    """Our `method` ends where DomainBed's did, which is far from where ERM does. Gives ours."""
    reference = Reference(case, names)
    ours, theirs = reference.follow(method, before_step), reference.weights("end")
    error = gap(theirs, ours.state_dict())
    assert error < tolerance, f"a weight is {error:.1e} from DomainBed's"
    others = reference.weights("start" if reference.run["algorithm"] == "ERM" else "plain")
    assert gap(others, theirs) > SENSITIVITY * tolerance, "the fixture would pass for ERM's"
    return ours
