"""`dgbench run`."""

import functools
import logging
import math
import operator
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from dgbench.harness.cluster.session import Head, joined_ray, local_ray
from dgbench.harness.commands.dry_run import Preview, preview
from dgbench.harness.commands.example_files import save_example_names, save_thumbnail
from dgbench.harness.commands.exits import exits_refused
from dgbench.harness.commands.frozen_features import extract_features
from dgbench.harness.commands.in_process import run_in_process
from dgbench.harness.commands.script_classes import refuse_script_classes
from dgbench.harness.commands.shift import save_shifts
from dgbench.harness.commands.trackers import check_trackers, trackers_fed
from dgbench.harness.config.document import Config, shipped_studies
from dgbench.harness.config.reading import Study, read_study
from dgbench.harness.config.stored_studies import stored_studies
from dgbench.harness.console.heartbeat import heartbeat
from dgbench.harness.console.printing import agrees_to_run, first_lines
from dgbench.harness.console.progress import progress_display
from dgbench.harness.core.activities import under_way
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.data.loading import forget_examples
from dgbench.harness.planning.hardware import Hardware, cpu_has_bfloat16, this_machine
from dgbench.harness.planning.memory import largest_footprint
from dgbench.harness.planning.packing import plan_packing
from dgbench.harness.planning.plan import Plan, make_plan
from dgbench.harness.planning.preflight import distinct_setups, try_backbone
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.plugins.loader import Consent
from dgbench.harness.reporting.api import REPORT, Outputs, write_outputs
from dgbench.harness.results.status import status
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.lock import sole_driver
from dgbench.harness.scheduling.scheduler import Scheduler

log = logging.getLogger("dgbench")
AUTOSCALING_QUEUE = 16
WARNING_HEIGHT = 10  # for the data's warnings, and again for the plan's


@dataclass(frozen=True)
class RunResult:
    out: str
    plan: Preview  # what there was to do when the run began
    failed: int = 0  # trials that failed in this run
    _outputs: Outputs | None = None

    @property
    def table(self) -> pd.DataFrame:
        """The rows of `report`; none after a dry run."""
        return self._outputs.table if self._outputs else pd.DataFrame()

    @property
    def html(self) -> str | None:
        return self._outputs.html if self._outputs else None

    @property
    def trials(self) -> pd.DataFrame:
        """The rows of `status`; none after a dry run."""
        return status(self.out).trials if self._outputs else pd.DataFrame()

    def text(self, width: int | None = None, colour: bool = False) -> str:
        """What the command prints."""
        return self._outputs.text(width, colour) if self._outputs else self.plan.text()


@exits_refused()
def run(
    *configs: Config,
    out: str | Path | None = None,
    overrides: Iterable[str] = (),
    dry_run: bool = False,
    address: str | None = None,
    in_process: bool = False,
    progress: bool = False,
    trust_code: bool = False,
) -> RunResult:
    """Run whatever the studies still lack in `out`, and write the report there.

    A config is a YAML file, the name of a shipped study, or a study as a dict. Each override is
    KEY=VALUE. Raises `InputError` before anything is trained.

    A results folder in place of the configs runs every row in it. Plugins that you have not run
    on this machine then need `trust_code`, or a yes on a terminal.
    """
    if in_process and address:
        raise InputError("Give --address or --in-process, not both.")
    address = None if in_process else address or os.environ.get("RAY_ADDRESS")
    address = None if address == "local" else address
    batches: Iterable[list[Study]]
    consent: Consent = (lambda question: True) if trust_code else agrees_to_run
    if folder := _results_folder(configs):
        batches = stored_studies(Store(folder), list(overrides), consent)
    else:
        batches = [studies := _read_studies(configs, list(overrides), consent)]
        folder = Path("results", "+".join(study.name for study in studies))
    store = Store(folder if out is None else out)
    # A file of winners that is being run is not written anew.
    store.spared = {Path(c).expanduser().resolve() for c in configs if isinstance(c, str | Path)}
    joins = not in_process and (bool(address) or _ray_is_running())
    results = []
    with heartbeat(progress):
        for batch in batches:
            # Where a run has ended there may be nothing left to train, so Ray waits for the plan.
            is_new = store.is_local and not os.path.exists(store.describe(REPORT))  # noqa: PTH110
            starts_ray = is_new and not (dry_run or in_process or joins)
            with Head() if starts_ray else nullcontext() as head:
                results.append(
                    _run_studies(batch, store, dry_run, address, in_process, joins, head, progress)
                )
    plan = functools.reduce(operator.add, (result.plan for result in results))
    return replace(results[-1], plan=plan, failed=sum(result.failed for result in results))


def _run_studies(
    studies: list[Study],
    store: Store,
    dry_run: bool,
    address: str | None,
    in_process: bool,
    joins: bool,
    head: Head | None,
    progress: bool,
) -> RunResult:
    check_trackers(studies)
    forget_examples()
    with under_way("Loading the data"):
        data = [load_scenarios(study) for study in studies]

    def plan_for(hardware: Hardware) -> list[Plan]:
        pairs = zip(studies, data, strict=True)
        return [make_plan(study, scenarios, hardware, store) for study, (scenarios, _) in pairs]

    hardware = this_machine()
    plans = plan_for(hardware)  # an impossible study is refused here, without waiting for Ray
    _warn((w for _, warnings in data for w in warnings), "`dgbench data check --all` has them.")

    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(sole_driver(store))
        if joins:
            stack.enter_context(joined_ray(address))
            from dgbench.harness.cluster.nodes import usable_hardware

            hardware = usable_hardware([study.config.resources for study in studies])
            if not all(plan.holds_on(hardware) for plan in plans):
                plans = plan_for(hardware)
        _warn(warning for plan in plans for warning in plan.warnings)
        cells = [cell for plan in plans for cell in plan.cells]
        scheduler = Scheduler(cells, store)
        unfinished = [search.plan for search in scheduler.searches.values() if not search.is_over]
        need = largest_footprint(unfinished, hardware)
        at_once = None if in_process else scheduler.remaining() - scheduler.queue.count_blocked()
        scheduler.queue.packing = plan_packing(unfinished, hardware, need, at_once)
        before = preview(plans, scheduler, hardware, need)
        if dry_run:
            return RunResult(store.location, before)

        jobs = scheduler.jobs_in_play()
        if not in_process:
            refuse_script_classes(job.spec for job in jobs)
        _check_ready(plans, jobs, hardware, store, joins)
        for plan in plans:
            store.save_study(plan.index(store))
        save_example_names((cell.maker.scenario for cell in cells), store)
        scheduler.save()
        stack.enter_context(trackers_fed(scheduler, studies))
        if jobs:
            grows = hardware.autoscales or _told_to_autoscale(plans)
            room = math.inf if grows else hardware.room(need)
            _train(scheduler, plans, jobs, room, in_process, joins, head, progress)
        store.check_claim()
        for plan in plans:
            save_shifts(plan, store)
        failed = scheduler.queue.counts["failed"]
        scenarios = {cell.cell.key: cell.maker.scenario for cell in cells}
        with under_way("Writing the report"):
            outputs = write_outputs(store, partial(save_thumbnail, scenarios, store))
        return RunResult(store.location, before, failed, outputs)


def _results_folder(configs: Sequence[Config]) -> str | Path | None:
    """A shipped study's name means that study, even beside a folder of the same name."""
    for config in configs:
        if not isinstance(config, str | Path) or config in shipped_studies():
            continue
        if "://" in str(config) or Path(config).expanduser().is_dir():
            if len(configs) > 1:
                raise InputError(f"{config} is a folder. Run a results folder by itself.")
            return config
    return None


def _read_studies(configs: Sequence[Config], overrides: list[str], consent: Consent) -> list[Study]:
    if not configs:
        raise InputError("Name a study: a YAML file, or one from `dgbench list configs`.")
    studies = [read_study(config, overrides, consent) for config in configs]
    names: list[str] = []
    for study in studies:
        names.append(study.name)
        if names.count(study.name) > 1:  # such as a/study.yaml and b/study.yaml
            study.name += f"-{names.count(study.name)}"
    return studies


def _warn(warnings: Iterable[str], advice: str = "") -> None:
    shown, left_out = first_lines(list(dict.fromkeys(warnings)), WARNING_HEIGHT)
    for warning in shown:
        log.warning("%s", warning)
    if left_out:
        log.warning("%s", f"{left_out:,} more lines of warnings are not shown. {advice}".rstrip())


def _ray_is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _check_ready(
    plans: list[Plan], jobs: list[Job], hardware: Hardware, store: Store, joins: bool
) -> None:
    if not (joins and _told_to_autoscale(plans)):
        for job in {job.bundles: job for job in jobs}.values():
            hardware.check_fits(job)
    if joins and jobs:
        from dgbench.harness.cluster.nodes import check_nodes

        check_nodes(plans, jobs, store)
    else:
        for spec in distinct_setups(job.spec for job in jobs):
            try_backbone(spec)
        on_cpu = {job.spec.train["precision"] for job in jobs if not job.gpus}
        if "bfloat16" in on_cpu and not cpu_has_bfloat16():
            log.warning(
                "This CPU has no bfloat16 instructions, and emulating them can make training many "
                "times slower. For speed, set train.precision: float32."
            )


def _told_to_autoscale(plans: list[Plan]) -> bool:
    return any(plan.study.config.resources.autoscale for plan in plans)


def _train(
    scheduler: Scheduler,
    plans: list[Plan],
    jobs: list[Job],
    room: float,
    in_process: bool,
    joins: bool,
    head: Head | None,
    progress: bool,
) -> None:
    plugins = [plugin for plan in plans for plugin in plan.study.plugins]
    with nullcontext() if in_process or joins else local_ray(head):
        placed = map(scheduler.queue.packing.place, jobs)
        queue_length = 1 if in_process else _queue_length(plans, placed, joins)
        extract_features(jobs, progress, plugins, on_ray=not in_process)
        with progress_display(
            scheduler.queue.counts,
            scheduler.remaining,
            progress,
            seconds_left=scheduler.seconds_left,
        ) as on_change:
            if in_process:
                run_in_process(scheduler.next_job, scheduler.report, scheduler.store, on_change)
            else:
                from dgbench.harness.cluster.nodes import code_check
                from dgbench.harness.cluster.tuning import run_on_tune

                check = code_check(jobs) if joins else None
                run_on_tune(scheduler, plugins, check, queue_length, room, on_change)


def _queue_length(plans: list[Plan], jobs: Iterable[Job], joins: bool) -> int:
    from dgbench.harness.cluster.nodes import cluster_hardware

    hardware = cluster_hardware()
    kinds = {job.bundles: job for job in jobs}.values()
    if not joins:  # Ray may count fewer GPUs than torch
        for job in kinds:
            hardware.check_fits(job)
    grows = joins and (hardware.autoscales or _told_to_autoscale(plans))
    return max(*map(hardware.slots, kinds), AUTOSCALING_QUEUE if grows else 1)
