import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.trial import new_record


@pytest.fixture
def loop_of(tmp_path):
    """`loop_of(study)` is the untrained loop of its first trial, or of that one's preparation."""

    def build(config, preparation=False):
        study = read_study(config)
        cell = make_plan(study, load_scenarios(study)[0], Hardware([Node(1, 0)], False)).cells[0]
        spec = cell.draws[0].trial
        job = cell.job(spec.preparation if preparation else spec)
        return build_loop(job, new_record(job), Store(tmp_path / "out"), RepresentationBank())

    return build
