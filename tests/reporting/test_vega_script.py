"""The bundled script that pages run, which is kept between reports."""

import gzip

import pytest

from dgbench.harness.reporting.figures import vega

OLD = gzip.compress(b"an old script", mtime=0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path)
    (tmp_path / "vega").mkdir()
    return tmp_path / "vega"


def test_one_that_is_damaged_or_of_another_version_is_bundled_anew(folder):
    (other := folder / "0.0.1.js.gz").write_bytes(OLD)
    script = vega.script.__wrapped__()
    assert "vegaEmbed" in script
    (kept,) = set(folder.iterdir()) - {other}
    for damaged in (OLD[:-5], OLD[:12] + b"\0" + OLD[13:]):
        kept.write_bytes(damaged)
        assert vega.script.__wrapped__() == script == gzip.decompress(kept.read_bytes()).decode()
    kept.write_bytes(OLD)
    assert vega.script.__wrapped__() == "an old script"
