"""What a cluster's nodes offer, and whether each of them can run the study."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import ray
from ray._private.state import state as cluster_state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dgbench.harness.config.schema import Resources
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import BACKBONES, DATASETS
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.loading import fingerprint, forget_examples
from dgbench.harness.identity.code import code_version
from dgbench.harness.identity.libraries import library_versions
from dgbench.harness.planning.hardware import (
    Hardware,
    Node,
    gpus_have_bfloat16,
    smallest_gpu,
    usable_gpus,
)
from dgbench.harness.planning.plan import Plan
from dgbench.harness.planning.preflight import distinct_setups, try_backbone
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.results.store import Store

log = logging.getLogger("dgbench")
NODES_NAMED = 3
NodeCheck: TypeAlias = Callable[[], str | None]  # run on a node, it gives any problem there


def cluster_hardware() -> Hardware:
    """What Ray says of its nodes."""
    # Set by the autoscaler: the kinds of node that it may start.
    config = cluster_state.get_cluster_config()
    groups = [g for g in config.node_group_configs if g.max_count] if config else []
    shapes = [_shape(node["Resources"]) for node in _live_nodes()]
    live = {(shape.cpus, shape.gpus) for shape in shapes}
    possible = [s for g in groups if ((s := _shape(g.resources)).cpus, s.gpus) not in live]
    return Hardware(shapes + possible, False, autoscales=bool(groups))


def usable_hardware(requests: Sequence[Resources]) -> Hardware:
    """What torch says too. No job may land on a GPU that it cannot use."""

    def probe() -> tuple[bool, float] | None:
        return (gpus_have_bfloat16(), smallest_gpu()) if usable_gpus() else None

    hardware = cluster_hardware()
    if all(request.gpus == 0 and not request.bank.gpus for request in requests):
        return hardware
    # A node that cannot answer is named by `check_nodes`.
    answers = _ask([node for node in _live_nodes() if node["Resources"].get("GPU")], probe)
    unusable = [name for name, answer in answers if answer is None]
    if not unusable:
        found = [answer if isinstance(answer, tuple) else (False, 0) for _, answer in answers]
        bfloat16, sizes = zip(*found or [(False, 0)], strict=True)
        return replace(hardware, bfloat16=all(bfloat16), smallest_gpu=min(sizes))
    others = f" and {len(unusable) - NODES_NAMED:,} more" * (len(unusable) > NODES_NAMED)
    cause = f"torch finds no usable GPU on {', '.join(unusable[:NODES_NAMED])}{others}"
    fix = "Check the NVIDIA driver, and that torch was built for it and for those GPUs"
    if len(unusable) < len(answers) or any(r.gpus or r.bank.gpus for r in requests):
        raise InputError(f"{cause}. {fix}, or set resources.gpus and resources.bank.gpus to 0.")
    log.warning("%s, so trials train on the CPU. %s.", cause, fix)
    return replace(hardware, nodes=[replace(node, gpus=0) for node in hardware.nodes])


def check_nodes(plans: Sequence[Plan], jobs: Sequence[Job], store: Store) -> None:
    """From every node that could take a trial: versions, output folder, plugins and data."""
    kinds = {job.bundles[0]: job for job in jobs}.values()
    nodes = [
        node
        for node in _live_nodes()
        if any(Hardware([_shape(node["Resources"])], False).slots(job) for job in kinds)
    ]
    _raise_problems(_ask(nodes, _version_check(library_versions())))

    out, claim = store.location, store.claim
    assert claim is not None
    plugins = [plugin for plan in plans for plugin in plan.study.plugins]
    data = [
        (entry.name, dataset.model_dump(mode="json"), fingerprint(dataset))
        for plan in plans
        for entry, dataset in zip(plan.study.config.datasets, plan.study.datasets, strict=True)
    ]
    code, setups = code_check(jobs), distinct_setups(job.spec for job in jobs)
    _raise_problems(_ask(nodes, lambda: _check_here(out, claim, plugins, data, code, setups)))


def code_check(jobs: Sequence[Job]) -> NodeCheck:
    """Says where a node's libraries, methods or backbones are not the driver's."""
    specs = (job.spec for job in jobs)
    users = {(s.role, s.method.name, s.method.version, s.backbone["name"]): s for s in specs}
    code = [(spec, _code_versions(spec)) for spec in users.values()]
    libraries = _version_check(library_versions())

    def check() -> str | None:
        for spec, versions in code:
            for name, _ in versions.items() - _code_versions(spec).items():
                return f"Its code for '{name}' is not the driver's. Install the same."
        return libraries()

    return check


def _code_versions(spec: TrialSpec) -> dict[str, str]:
    """Of its method and backbone, by name. A package that registers one may differ among nodes."""
    classes = Trial.of(spec).classes
    if (backbone := spec.backbone["name"]) in BACKBONES.names():
        classes[backbone] = BACKBONES[backbone]
    return {name: code_version(cls) for name, cls in classes.items()}


def _version_check(expected: dict[str, str]) -> NodeCheck:
    def check() -> str | None:  # sent by value, so that it runs where dgbench is not installed
        from importlib import metadata

        for name in expected.keys() - {"python"}:
            found = next((package.version for package in metadata.distributions(name=name)), "none")
            if found.partition("+")[0] != expected[name].partition("+")[0]:
                return f"It has {name} {found}, and the driver {expected[name]}. Install the same."
        return None

    return check


def _check_here(
    out: str,
    claim: str,
    plugins: list[Plugin],
    data: list[tuple[str, dict[str, Any], str]],
    code: NodeCheck,
    setups: list[TrialSpec],
) -> str | None:
    try:
        store = Store(out, claim)
        if not store.holds_claim():
            return f"It does not see the driver's {out}. Give --out a shared folder or s3://."
        store.write(claim, b"")
        for plugin in plugins:
            plugin.load()
        if problem := code():
            return problem
        forget_examples()
        for name, settings, expected in data:
            dataset = DATASETS[name].model_validate(settings)
            dataset.prepare()
            if fingerprint(dataset) != expected:
                return f"Its data for '{name}' differs from the driver's. Copy the same files."
        for spec in setups:
            try_backbone(spec)
    except (InputError, OSError) as error:
        return str(error)
    return None


def _ask(nodes: list[dict[str, Any]], question: Callable[[], Any]) -> list[tuple[str, Any]]:
    """Each node's name, with its answer or its error. A node that is lost meanwhile is left out."""
    task = ray.remote(num_cpus=0, max_retries=1)(question)
    pending = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], False)
        ).remote()
        for n in nodes
    ]
    answers = []
    for node, answer in zip(nodes, pending, strict=True):
        name = f"{node['NodeManagerHostname']} ({node['NodeName']}, id {node['NodeID'][:8]})"
        try:
            answers.append((name, ray.get(answer)))
        except ray.exceptions.RayTaskError as error:
            answers.append((name, repr(error.cause)))
        except ray.exceptions.RayError as error:
            if any(node["NodeID"] == live["NodeID"] for live in _live_nodes()):
                answers.append((name, str(error)))
    return answers


def _raise_problems(answers: list[tuple[str, str | None]]) -> None:
    if problems := [f"Node {name} cannot run this study. {why}" for name, why in answers if why]:
        raise InputError("\n".join(problems))


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _shape(resources: Any) -> Node:
    # Ray leaves out of `memory` what it sets aside for objects, which trials hardly use.
    memory = resources.get("memory", math.inf) + resources.get("object_store_memory", 0)
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), memory)
