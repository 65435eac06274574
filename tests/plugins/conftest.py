import sys

import pytest

from dgbench.harness.core import registry
from dgbench.harness.plugins import loader as plugins

SCALED = """
from torch.nn import functional as F
from dgbench.harness.core import Method, register_method
from scale_of_loss import SCALE

@register_method("scaled")
class Scaled(Method):
    def loss(self, batch):
        return SCALE * F.cross_entropy(self.network(batch.x), batch.y)
"""


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(plugins, "_loaded", {})
    for found in registry.REGISTRIES:
        found.names()
        monkeypatch.setattr(found, "classes", dict(found.classes))
    yield
    for name in ("my_method", "my_data", "scaled", "scale_of_loss", "halved", "own_metric"):
        sys.modules.pop(name, None)


@pytest.fixture
def scaled(tmp_path):
    """A plugin that imports a module beside it."""
    (tmp_path / "scale_of_loss.py").write_text("SCALE = 1")
    (tmp_path / "scaled.py").write_text(SCALED)
    return tmp_path / "scaled.py"


@pytest.fixture
def tiny(slab):
    """As `slab`, with next to nothing to train or measure."""
    small = {"datasets": [{"name": "slab", "examples": 64}], "stable_features": False}
    return lambda **keys: slab(**small | {"train": {"epochs": 2, "lr": 0.1}} | keys)
