"""The worker's side of Ray Tune: a reused actor that runs one job after another."""

import platform
from collections.abc import Generator, Iterable
from typing import Any

from pydantic import TypeAdapter
from ray import tune

from dgbench.harness.cluster.extractors import FeatureSource
from dgbench.harness.cluster.match_actor import ActorBank, check_reservation
from dgbench.harness.cluster.nodes import NodeCheck
from dgbench.harness.cluster.relay import sent_to_driver
from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.records import Failure
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.results.store import Store
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.worker import work

# Both travel as JSON text, which Tune copies and keeps far more cheaply than nested data.
JOBS = TypeAdapter(Job)
OUTCOMES = TypeAdapter(JobOutcome)
DEBUGGING = "The record has the traceback. Run with --in-process to debug it."


class Worker(tune.Trainable):
    """Each `step` trains the job that it took last, up to its next rung or to its end.

    A trial's first step only says that it is ready for a job.
    """

    out: str
    claim: str | None
    plugins: tuple[Plugin, ...]
    features: FeatureSource
    check: NodeCheck | None  # for a node that joins after the others were checked

    @classmethod
    def for_run(
        cls, store: Store, plugins: Iterable[Plugin], check: NodeCheck | None
    ) -> type["Worker"]:
        """Ray sends a class once per worker, and a config once per trial."""
        shared = {"out": store.location, "claim": store.claim, "plugins": tuple(plugins)}
        more = {"features": FeatureSource.here(), "check": check and staticmethod(check)}
        return type(cls.__name__, (cls,), shared | more)

    def setup(self, config: dict[str, Any]) -> None:
        keep_freed_memory()
        for plugin in self.plugins:
            plugin.load()
        self.problem, self.is_spoilt = self.check and self.check(), False
        self.store = Store(self.out, self.claim)
        self.banks: dict[tuple[int, float, float, int], ActorBank] = {}
        self.outcomes: Generator[JobOutcome, None, None] | None = None
        self.taken: bytes | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self.outcomes is not None:
            self.outcomes.close()
        self.outcomes = None
        return True

    def take(self, job: bytes) -> None:
        """Nobody hears if this fails, so `step` does the work."""
        self.taken = job

    def _begin(self, job: Job) -> None:
        self.reset_config(self.config)
        shape = (job.bank_shards, job.bank_cpus, job.bank_gpus, job.threads)
        self.bank = self.banks.setdefault(shape, ActorBank(*shape, self.plugins))
        self.job, self.outcomes, self.taken = job, self._work(job), None

    def _work(self, job: Job) -> Generator[JobOutcome, None, None]:
        if self.problem:
            message = f"Node {platform.node()} cannot run this study. {self.problem}"
            yield JobOutcome("failed", failure=Failure(message=message, fatal=True))
        self.features.fetch(job.spec)
        yield from work(job, self.store, self.bank)

    def step(self) -> dict[str, Any]:
        if self.is_spoilt:  # Tune replaces only a worker that raises
            raise RuntimeError("This process may no longer be able to use its GPU.")
        if self.taken:
            self._begin(JOBS.validate_json(self.taken))
        if self.outcomes is None:
            return {}
        with sent_to_driver(self.job.spec.id):
            outcome = next(self.outcomes).advised(DEBUGGING)
        if outcome.failure:
            check_reservation()  # raising ends this worker, so the retry reserves anew
            # After some CUDA errors every later call in the process fails, under any name.
            has_gpu = self.job.gpus or self.job.bank_gpus
            self.is_spoilt = bool(has_gpu) or "cuda" in outcome.failure.message.lower()
        if not self.is_spoilt:
            self.bank.clear()
        return {"outcome": OUTCOMES.dump_json(outcome).decode(), "is_spoilt": self.is_spoilt}

    def cleanup(self) -> None:
        for bank in self.banks.values():
            bank.close()

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """The bank is reserved with its trial, so a full cluster cannot deadlock."""
        bundles = config["bundles"]
        return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus} for cpus, gpus in bundles])
