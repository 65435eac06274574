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

    def setup(self):
{setup}

    def loss(self, batch):
        loss = self.settings.scale * cross_entropy(self.network(batch.x), batch.y)
{body}
        return loss
"""


@pytest.fixture
def check_plugin(tmp_path, monkeypatch):
    monkeypatch.setattr("dgbench.harness.commands.run.write_outputs", lambda *_: None)

    def check(body="", needs="", setup="pass", **settings):
        path = tmp_path / "contract_plugin.py"
        body, setup = (textwrap.indent(code, " " * 8) for code in (body, setup))
        path.write_text(PLUGIN.format(body=body, needs=needs, setup=setup))
        check_method("mine", plugins=[path], **settings)

    yield check
    METHODS.forget("contract_plugin")
    sys.modules.pop("contract_plugin", None)
    assert "contract_task" not in DATASETS.names()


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


OWN_OPTIMIZER = """
self.optimizer.zero_grad()
loss.backward(retain_graph=True)
self.own.step()
self.own.zero_grad()
loss = cross_entropy(self.network(batch.x), batch.y)
"""


@pytest.mark.parametrize(
    ("setup", "body", "named"),
    [
        # The count changes nothing until long after the check has ended.
        ("self.count = 0", "self.count += 1\nloss = loss * (1 + (self.count > 500))", "self.count"),
        ("self.own = torch.optim.Adam(self.parameters())", OWN_OPTIMIZER, "self.own"),
        ("self.rng = np.random.default_rng(0)", "loss = loss * self.rng.uniform(1, 2)", "self.rng"),
        ("pass", "loss = loss * np.random.uniform(1, 2)", "other weights"),
        ("pass", "if not self.task.step: self.late = 1\nloss = loss * self.late", "'late'"),
    ],
)
def test_state_that_a_resume_would_lose_is_named(setup, body, named, check_plugin):
    with pytest.raises(AssertionError, match=f"would not survive a resume.*{named}"):
        check_plugin(body, setup=setup)


def test_buffers_and_what_every_step_overwrites_survive_a_resume(check_plugin):
    setup = "self.register_buffer('count', torch.zeros(()))\nself.last = 0"
    check_plugin("self.count += 1\nself.last = loss.detach()", setup=setup)


@pytest.mark.parametrize(
    "setup",
    [
        "self.network.head = torch.nn.Linear(self.network.n_features, self.task.n_classes)",
        "self.network.head.append(torch.nn.LogSoftmax(1))",
    ],
)
def test_a_network_that_export_cannot_rebuild_is_named(setup, check_plugin):
    with pytest.raises(AssertionError, match=r"(?s)does not export.*adapt_network"):
        check_plugin(setup=setup)


def test_a_claim_to_regression_is_tried(check_plugin):
    with pytest.raises(AssertionError, match="an easy regression"):
        check_plugin(needs="tasks=('classification', 'regression')")
