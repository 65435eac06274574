"""What a run has to do: the text of `--dry-run`."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from dgbench.harness.planning.hardware import Footprint, Hardware, gigabytes
from dgbench.harness.planning.plan import CellPlan, Plan
from dgbench.harness.reporting.escaping import printable
from dgbench.harness.scheduling.scheduler import Scheduler


@dataclass(frozen=True)
class Preview:
    rows: pd.DataFrame  # per dataset, backbone and label: trials, done and preparations
    trials: int
    trials_done: int
    preparations: int
    preparations_done: int
    resources: list[str]

    def __add__(self, other: "Preview") -> "Preview":
        return Preview(
            pd.concat([self.rows, other.rows], ignore_index=True),
            self.trials + other.trials,
            self.trials_done + other.trials_done,
            self.preparations + other.preparations,
            self.preparations_done + other.preparations_done,
            list(dict.fromkeys(self.resources + other.resources)),
        )

    def text(self) -> str:
        table = self.rows.map(lambda cell: printable(str(cell))).to_string(index=False)
        counts = [
            f"{total:,} {noun}{'s' * (total != 1)}: {done:,} already done, {total - done:,} to run"
            for noun, total, done in (
                ("trial", self.trials, self.trials_done),
                ("shared preparation", self.preparations, self.preparations_done),
            )
        ]
        return "\n".join([table, "", *counts, *self.resources, ""])


def preview(
    plans: list[Plan], scheduler: Scheduler, hardware: Hardware, need: Footprint
) -> Preview:
    """Trials that wait on a result to be drawn are counted, but not yet their preparations."""
    trials: dict[tuple[str, ...], set[str]] = {}
    stages: dict[tuple[str, ...], set[str]] = {}
    undrawn: Counter[tuple[str, ...]] = Counter()
    for search in scheduler.searches.values():
        cell = search.plan.cell
        row = (cell.dataset, cell.backbone, cell.label)
        known, prepared = trials.setdefault(row, set()), stages.setdefault(row, set())
        undrawn[row] += search.undrawn_trials
        for draw in search.draws:
            outcome = scheduler.queue.settled.get(draw.trial.id)
            can_win = outcome is None or outcome.state == "done"
            known |= {draw.trial.id, *(extra.id for extra in draw.extras if can_win)}
            prepared |= set(draw.candidate.preparations)

    done = scheduler.queue.reused
    rows = [
        (*row, len(ids) + undrawn[row], len(ids & done), len(stages[row]))
        for row, ids in trials.items()
    ]
    every_trial, every_stage = set().union(*trials.values()), set().union(*stages.values())
    wanted = scheduler.queue.jobs.keys() - done
    stored_stages = (every_stage & scheduler.store.ids("preparation")) - wanted
    columns = ["dataset", "backbone", "method", "trials", "done", "preparations"]
    return Preview(
        pd.DataFrame(rows, columns=columns),
        len(every_trial) + undrawn.total(),
        len(every_trial & done),
        len(every_stage),
        len(stored_stages),
        list(dict.fromkeys(_resources(p.cells[0], hardware, need) for p in plans if p.cells)),
    )


def _resources(plan: CellPlan, hardware: Hardware, need: Footprint) -> str:
    job, bank = plan.job(plan.draws[0].trial), plan.study.config.resources.bank
    room = min(hardware.slots(job), hardware.room(need))
    text = (
        f"Resources: {job.cpus:g} CPU and {job.gpus:g} GPU a trial, in "
        f"{job.spec.train['precision']}; room for {room:.0f} at a time"
    )
    if need.memory:
        text += f", of up to about {gigabytes(need.memory)} each"
        text += f" and {gigabytes(need.gpu_memory)} on the GPU" * bool(need.gpu_memory)
    if bank.model_fields_set:
        text += f"; {bank.shards} match actors of {bank.cpus:g} CPU and {bank.gpus:g} GPU"
    return text
