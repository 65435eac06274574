"""What would put ERM's figure under another name is refused, and what is sound is not."""

import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.core import InputError
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios


def plan(config, *overrides):
    study = read_study(config, overrides)
    return make_plan(study, load_scenarios(study)[0], Hardware([Node(2, 0)], False))


@pytest.mark.parametrize(
    ("method", "override", "message"),
    [
        ("diwa", "seeds=1", "needs at least 2. Raise search.samples"),
        ("groupdro", "train.domains_per_batch=1", "domains_per_batch of at least 2"),
        ("eqrm", "train.steps=1", "would never act"),
    ],
)
def test_a_method_that_would_be_erm_is_refused_or_left_out(slab, method, override, message):
    with pytest.raises(InputError, match=message):
        plan(slab(methods=[method]), override)
    cells = plan(slab(methods=["erm", {"name": method, "if_suitable": True}]), override).cells
    assert [cell.cell.method for cell in cells] == ["erm"]


@pytest.mark.parametrize("space", ["{randint: [1, 3]}", "{choice: [1, 2]}"])
def test_a_number_of_columns_is_no_name(slab, space):
    study = slab(methods=["icp"], search={"samples": 6})
    (cell,) = plan(study, f"methods.icp.max_columns={space}").cells
    assert {draw.candidate.values["method.max_columns"] for draw in cell.draws} == {1, 2}


def test_seeds_may_be_quoted_and_have_a_limit(slab):
    assert read_study(slab(seeds="2")).config.seeds == [0, 1]
    assert read_study(slab(seeds=["7", 3])).config.seeds == [7, 3]
    for seeds in (10_001, True, "2.5"):
        with pytest.raises(InputError, match="from 1 to 10,000"):
            read_study(slab(seeds=seeds))
