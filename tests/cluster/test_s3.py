"""`--out s3://…`, against moto's server on loopback."""

import json
import sys
from urllib.parse import urlsplit

import pytest
from pyarrow import fs

from dgbench.harness import export, report, status

pytestmark = pytest.mark.ray


@pytest.fixture
def bucket(lab, aws_variables, monkeypatch):
    pytest.importorskip("moto.server", reason="needs moto[server]")
    for name, value in aws_variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    endpoint = aws_variables["AWS_ENDPOINT_URL"]
    port = urlsplit(endpoint).port
    server = lab.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    server.until(lambda: "Running on" in server.stderr, "the server listens")
    fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("lab")
    return "s3://lab"


def test_two_drivers_share_a_prefix_that_every_command_reads(
    lab, cluster, bucket, undisturbed, assert_undisturbed
):
    out, gate = f"{bucket}/results/slab", "phase1-seed0-epoch2"
    lab.gates.close(gate)
    first = cluster.run(lab, out=out)
    lab.gates.reached(gate, first)
    second = lab.run("--in-process", out=out)
    lab.gates.reached(gate, second, times=2)
    lab.gates.open(gate)
    first.ends()
    second.ends()
    assert_undisturbed(out)

    before = lab.records(out=out)
    assert lab.run("--in-process", out=out).ends().stdout == first.stdout == second.stdout
    assert lab.records(out=out) == before
    assert first.stdout.endswith(f"Report: {out}/report.html\n")

    assert list(status(out).trials["state"]) == ["done"] * 18
    rows = json.loads(lab.dgbench("report", out, "--format", "json").ends().stdout)
    accuracies = report(undisturbed).query("metric == 'accuracy'")["mean"].tolist()
    assert [row["mean"] for row in rows if row["metric"] == "accuracy"] == accuracies
    export(out, method="erm", out=lab.folder / "model")
    (weights,) = (lab.folder / "model").glob("*.safetensors")
    erm = next(r for r in before if (r.spec.method.name, r.spec.seed) == ("erm", 0))
    assert weights.read_bytes() == (undisturbed / f"trials/{erm.spec.id}.safetensors").read_bytes()
    assert not (lab.folder / "s3:").exists()


def test_a_missing_bucket_is_bad_input(lab, bucket):
    error = lab.run(out="s3://absent/results").ends(2).stderr
    assert "s3://absent/results" in error and "Traceback" not in error
