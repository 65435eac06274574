import pytest

from dgbench.harness.config.reading import read_study
from dgbench.harness.core.default_rates import usual_rate
from dgbench.harness.core.settings import Backbone
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios

SWITCHER = """
from dgbench.harness.core import register_method
from dgbench.methods.erm import ERM

@register_method("on_adam")
class OnAdam(ERM):
    @classmethod
    def train_keys(cls, settings):
        return {"optimizer": "adam"}

    def setup(self):
        other = self.task.throwaway_optimizer(self.network.parameters(), optimizer="sgd")
        self.notes.append(str(other.defaults["lr"]))
"""


def first_cell(config):
    study = read_study(config)
    return make_plan(study, load_scenarios(study)[0], Hardware([Node(2, 0)], False)).cells[0]


@pytest.mark.parametrize(
    ("keys", "sgd", "adam"),
    [
        ({}, 1e-2, 1e-3),
        ({"pretrained": True, "frozen": True}, 1e-2, 1e-3),
        ({"pretrained": True, "lora": True}, 1e-2, 3e-4),
        ({"pretrained": True}, 1e-3, 5e-5),
        ({"weights": "mine.pt"}, 1e-3, 5e-5),
    ],
)
def test_the_rate_follows_the_optimiser_and_what_trains(keys, sgd, adam):
    backbone = Backbone(name="any", **keys)
    assert [usual_rate(name, backbone) for name in ("sgd", "adam", "adamw")] == [sgd, adam, adam]


def test_the_resolved_rate_is_in_the_id_and_a_given_one_stays(slab):
    default, same, other = (
        first_cell(slab(train={"optimizer": "adam", **lr}))
        for lr in ({}, {"lr": 0.001}, {"lr": 0.01})
    )
    assert [cell.draws[0].trial.train["lr"] for cell in (default, other)] == [0.001, 0.01]
    assert default.draws[0].trial.id == same.draws[0].trial.id != other.draws[0].trial.id
    assert default.cell.key == same.cell.key != other.cell.key


def test_a_search_is_around_the_usual_rate_of_a_pretrained_trunk(digits, tmp_path):
    (tmp_path / "mine.pt").touch()
    backbone = {"name": "small_cnn", "weights": str(tmp_path / "mine.pt")}
    keys = {"backbones": [backbone], "train": {"optimizer": "adamw"}, "search": {"samples": 9}}
    first, *drawn = (draw.trial.train["lr"] for draw in first_cell(digits(**keys)).draws)
    assert first == 5e-5 and 5e-6 < min(drawn) < first < max(drawn) < 5e-4


def test_each_searched_optimiser_keeps_its_own_rate(slab):
    train = {"optimizer": {"default": "sgd", "choice": ["sgd", "adam"]}}
    trains = [d.trial.train for d in first_cell(slab(train=train, search={"samples": 9})).draws]
    assert {(one["optimizer"], one["lr"]) for one in trains} == {("sgd", 0.01), ("adam", 0.001)}


def test_a_preparation_has_the_rate_of_its_own_optimiser(slab):
    method = {"name": "matchdg", "phase1": {"optimizer": "adam"}}
    trial = first_cell(slab(methods=[method])).draws[0].trial
    assert (trial.train["lr"], trial.preparation.train["lr"]) == (0.1, 0.001)


def test_a_method_that_switches_optimiser_switches_rate(slab, train, records, tmp_path):
    (tmp_path / "switcher.py").write_text(SWITCHER)
    keys = {"plugins": [str(tmp_path / "switcher.py")], "train": {"steps": 1}}
    (record,) = records(train(slab(methods=["on_adam"], **keys)))
    assert (record.spec.train["lr"], record.notes) == (0.001, ["0.01"])


def test_both_studies_of_pacs_on_dinov2_have_the_same_erm():
    few, every = (read_study(name) for name in ("pacs_dinov2", "pacs_all_methods"))
    one, other = (next(r for r in s.recipes if r.method.name == "erm") for s in (few, every))
    assert (one.tree, one.spaces, one.search) == (other.tree, other.spaces, other.search)
    assert (few.datasets, few.config.seeds) == (every.datasets, every.config.seeds)
