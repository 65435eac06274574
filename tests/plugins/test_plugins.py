import re
import sys
from pathlib import Path

import pytest

from dgbench.harness import InputError, report
from dgbench.harness.core import registry
from dgbench.harness.plugins.loader import Plugin

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "extending.md"
CLASHING = """
from dgbench.harness.core import Method, register_method

@register_method("erm")
class Mine(Method):
    pass
"""


def test_the_tutorials_own_code_runs(tmp_path, monkeypatch, train):
    blocks = re.findall(r"```(?:python|yaml)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for name, text in zip(["my_method.py", "my_data.py", "study.yaml"], blocks, strict=False):
        (tmp_path / name).write_text(text)
    rows = report(train(tmp_path / "study.yaml").location)
    averages = rows.query("metric == 'accuracy' and domain == 'average'")
    assert averages["method"].tolist() == ["erm", "mean_match"] and averages["mean"].min() > 80
    monkeypatch.chdir(tmp_path)
    exec(blocks[3], {})


def test_an_edit_is_never_given_stale_results(scaled, train, slab, records):
    study = slab(plugins=[scaled], methods=["scaled"])
    [first] = records(train(study))
    assert len(records(train(study))) == 1
    # Within the same second and of the same length, in a module that the plugin only imports.
    scaled.with_name("scale_of_loss.py").write_text("SCALE = 0")
    [edited] = [record for record in records(train(study)) if record.spec.id != first.spec.id]
    assert edited.history.loss == [0, 0] != first.history.loss


def test_a_plugin_loads_where_its_files_are_not(scaled):
    plugin = Plugin.read(scaled)
    for file in scaled.parent.glob("*.py"):
        file.unlink()
    plugin.load()
    assert registry.METHODS["scaled"].__name__ == "Scaled"


def test_an_entry_point_registers_a_method(scaled, train, slab, records):
    metadata = scaled.parent / "lab-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[dgbench.plugins]\nlab = scaled\n")
    sys.path.append(str(scaled.parent))
    registry._import_entry_points.cache_clear()
    [record] = records(train(slab(methods=["scaled"])))
    assert record.state == "done" and "+" in record.spec.method.version


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("scaled.py", "x = 1\n1 / 0", r"scaled\.py:2: ZeroDivisionError"),
        ("scaled.py", "def (", r"SyntaxError.*line 1"),
        ("scaled.py", CLASHING, "'erm' is taken"),
        ("scaled.py", "import sys\nsys.exit(0)", r"scaled\.py:2: SystemExit"),
        ("random.py", "", "Rename its file"),
    ],
)
def test_a_broken_plugin_is_named(scaled, train, slab, name, text, expected):
    scaled.with_name(name).write_text(text)
    with pytest.raises(InputError, match=expected):
        train(slab(plugins=[scaled.with_name(name)]))


def test_a_failing_trial_is_recorded_retried_and_stops_no_other(scaled, train, slab, records):
    scaled.with_name("scale_of_loss.py").write_text("SCALE = None")
    study = slab(plugins=[scaled], methods=["scaled", "erm"], retries=1)
    by_state = {record.state: record for record in records(train(study))}
    failure = by_state["failed"].failure
    assert set(by_state) == {"failed", "done"} and failure.attempts == 2
    assert failure.message.startswith("TypeError") and "scaled.py" in failure.traceback
    again = train(study).record(by_state["failed"].spec.id)
    assert again.finished_at > by_state["failed"].finished_at
