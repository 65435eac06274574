import sys
import textwrap

import pytest

from dgbench.harness import InputError, check_method
from dgbench.harness.core.registry import DATASETS, METHODS

PLUGIN = """
import numpy as np
import torch
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Method, register_method, setting
from dgbench.harness.core.method import Needs


@register_method("mine")
class Mine(Method):
    class Settings(Method.Settings):
        scale: float = setting(1.0, ge=0)

    @classmethod
    def needs(cls, settings):
        return Needs({needs})

    def loss(self, batch):
        loss = self.settings.scale * cross_entropy(self.network(batch.x), batch.y)
{body}
        return loss
"""


@pytest.fixture
def check_plugin(tmp_path):
    def check(body="", needs="", **settings):
        path = tmp_path / "contract_plugin.py"
        path.write_text(PLUGIN.format(body=textwrap.indent(body, " " * 8), needs=needs))
        check_method("mine", plugins=[path], **settings)

    yield check
    METHODS.forget("contract_plugin")
    sys.modules.pop("contract_plugin", None)
    assert "contract_task" not in DATASETS.names()


@pytest.mark.parametrize("name", METHODS.names())
def test_every_method_keeps_the_contract(name):
    check_method(name)


@pytest.mark.parametrize(
    ("needs", "body"),
    [
        ("sources=5, batch_size=20", "assert (batch.n_domains, len(batch.y)) == (5, 100)"),
        ("inputs=('images',)", "assert batch.x.ndim == 4"),
        ("inputs=('text',)", "assert self.task.kind == 'text'"),
    ],
)
def test_a_plugin_gets_what_it_needs(needs, body, check_plugin):
    check_plugin(body, needs)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("loss = loss * 0", "did not learn an easy task"),
        ("loss = loss * torch.nan", "did not finish on an easy task: it diverged"),
        ("loss = loss * np.random.default_rng().uniform(1, 2)", "is not repeatable"),
        (
            "train = self.task.train\n"
            "1 / (len(set(train.labels[train.domains == 0])) == self.task.n_classes)",
            "(?s)lacks a class.*ZeroDivisionError",
        ),
    ],
)
def test_a_fault_is_named(body, complaint, check_plugin):
    with pytest.raises(AssertionError, match=complaint):
        check_plugin(body)


def test_settings_reach_the_method(check_plugin):
    with pytest.raises(AssertionError, match="did not learn"):
        check_plugin(scale=0)
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        check_plugin(scael=1)
