"""Shares of a GPU, worked by hand. A process takes 1 GB of it, and twice what its trial needs."""

from dataclasses import replace

import pytest

from dgbench.harness import run
from dgbench.harness.config.reading import read_study
from dgbench.harness.core.jobs import JobOutcome
from dgbench.harness.core.records import Failure
from dgbench.harness.planning.hardware import Footprint, Hardware, Node
from dgbench.harness.planning.packing import Packing, plan_packing
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.results.store import Store
from dgbench.harness.scheduling.scheduler import Scheduler

H100 = Node(16, 1, 128e9, 80e9)
NO_MEMORY = Failure(message="OutOfMemoryError: CUDA out of memory.")


def machines(*nodes):
    return Hardware(list(nodes), False, smallest_gpu=min(node.gpu_memory for node in nodes))


def cells_of(config, hardware):
    study = read_study(config)
    return make_plan(study, load_scenarios(study)[0], hardware).cells


def request(config, hardware=None, gigabytes=0.1, at_once=100):
    """The CPUs and GPUs of a trial that needs 4 GB of the host, and these of a GPU."""
    hardware = hardware or machines(H100)
    cells = cells_of(config, hardware)
    packing = plan_packing(cells, hardware, Footprint(4e9, gigabytes * 1e9), at_once)
    job = packing.place(cells[0].job(cells[0].draws[0].trial))
    return job.cpus, job.gpus


@pytest.mark.parametrize(
    ("nodes", "gigabytes", "at_once", "gpus"),
    [
        ([H100], 0.1, 100, 0.125),
        ([H100], 6, 100, 0.1666),  # 80 / 13, and six of them must not exceed 1
        ([H100], 19.5, 100, 0.5),
        ([H100], 19.6, 100, 1),
        ([H100], 70, 100, 1),
        ([replace(H100, gpu_memory=4e9)], 0.1, 100, 0.3333),  # the contexts fill it
        ([H100, replace(H100, gpu_memory=16e9)], 3, 100, 0.5),
        ([Node(12, 4, 128e9, 80e9)], 0.1, 100, 0.3333),  # three cores for each GPU
        ([replace(H100, memory=18e9)], 0.1, 100, 0.25),  # the driver takes 2 GB
        ([Node(64, 8, 512e9, 80e9)], 0.1, 8, 1),  # a GPU for each
        ([Node(64, 8, 512e9, 80e9)], 0.1, 12, 0.5),
        ([H100], 0.1, None, 1),
    ],
)
def test_the_share_of_a_gpu(slab, nodes, gigabytes, at_once, gpus):
    assert request(slab(), machines(*nodes), gigabytes, at_once) == (1, gpus)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, (2, 0.125)),
        ({"resources": {"gpus": 1}}, (8, 1)),
        ({"resources": {"gpus": 0.25}}, (4, 0.25)),
        ({"resources": {"gpus": 0}}, (1, 0)),
        ({"resources": {"cpus": 1}}, (1, 0.125)),
        ({"resources": {"cpus": 8}}, (8, 0.5)),
        ({"resources": {"bank": {"cpus": 1}}}, (1, 1)),
        ({"resources": {"autoscale": True}}, (1, 1)),
        ({"train": {"deterministic": True}}, (8, 1)),
    ],
)
def test_images_take_the_cores_beside_their_gpu_and_what_a_study_says_stands(
    digits, keys, expected
):
    assert request(digits(**keys)) == expected


def test_without_ray_one_gpu_gets_every_core(digits):
    assert request(digits(), machines(Node(6, 2)), at_once=None) == (6, 1)


def test_gpus_of_unknown_size_are_not_shared(slab):
    assert request(slab(), Hardware([H100], False)) == (1, 1)


def test_a_dry_run_packs_by_the_size_of_the_network(slab, tmp_path, monkeypatch):
    gpu = machines(replace(H100, gpu_memory=16e9))
    monkeypatch.setattr("dgbench.harness.commands.run.this_machine", lambda: gpu)

    def resources(width):
        study = slab(backbones=[{"name": "mlp", "width": width}], seeds=20)
        return run(study, out=tmp_path, dry_run=True).text()

    assert "0.125 GPU a trial, in float32; room for 8 at a time" in resources(10)
    # 0.4 GB of weights, held six times, and 0.3 GB to evaluate: 16 / (1 + 2 * 2.7).
    assert "0.5 GPU a trial, in float32; room for 2 at a time" in resources(10_000)


@pytest.fixture
def scheduler(slab, tmp_path):
    scheduler = Scheduler(cells_of(slab(seeds=5, retries=0), machines(H100)), Store(tmp_path))
    scheduler.queue.packing = Packing(per_gpu=8)
    return scheduler


def end(scheduler, job, failure=None):
    scheduler.report(job, JobOutcome("failed" if failure else "done", 1.0, failure=failure))


@pytest.mark.parametrize(
    "failure",
    [
        NO_MEMORY,
        Failure(message="RuntimeError: CUDA error: CUDA-capable device(s) is/are busy"),
        Failure(message="The worker's process died.", advice="A node ran out of memory."),
    ],
)
def test_trials_that_only_run_alone_halve_the_crowd_once(scheduler, failure):
    crowded = [scheduler.next_job(), scheduler.next_job()]
    for job in crowded:
        end(scheduler, job, failure)
        alone = scheduler.next_job()
        assert (alone.spec, alone.gpus, alone.packed) == (job.spec, 1, False)
        end(scheduler, alone)
    assert scheduler.queue.counts == {"done": 2}
    assert scheduler.next_job().gpus == 0.25


def test_a_trial_that_fails_alone_too_fails_and_costs_the_others_nothing(scheduler):
    for gpus in (0.125, 1):
        job = scheduler.next_job()
        assert job.gpus == gpus
        end(scheduler, job, NO_MEMORY)
    assert scheduler.store.record(job.spec.id).failure.attempts == 1
    assert scheduler.next_job().gpus == 0.125


def test_a_bug_gets_no_more_room(scheduler):
    end(scheduler, scheduler.next_job(), Failure(message="ZeroDivisionError: division by zero"))
    assert scheduler.queue.counts == {"failed": 1}
