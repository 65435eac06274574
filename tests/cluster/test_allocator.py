"""Processes that train reuse the memory of freed tensors."""

import platform

import pytest

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc only"),
]

REFILLS = {"methods": ["refills"], "stable_features": False, "seeds": 1, "resources": {"gpus": 0}}


def test_in_process(lab):
    lab.run("--in-process", study=REFILLS).ends()
    assert [record.notes for record in lab.records()] == [["0"]]


def test_on_a_worker(lab, cluster):
    cluster.run(lab, study=REFILLS).ends()
    assert [record.notes for record in lab.records()] == [["0"]]
