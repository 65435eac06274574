"""What a run has to do: the text of `--dry-run`."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from dgbench.harness.planning.hardware import Footprint, Hardware, gigabytes
from dgbench.harness.planning.packing import Packing
from dgbench.harness.planning.plan import CellPlan, Plan
from dgbench.harness.reporting.escaping import printable
from dgbench.harness.scheduling.cell_search import CellSearch
from dgbench.harness.scheduling.scheduler import Scheduler


@dataclass(frozen=True)
class Preview:
    rows: pd.DataFrame  # per dataset, backbone and label: trials, done and preparations
    counts: Counter[tuple[str, bool]]  # of trials and of shared preparations, by being done
    resources: list[str]

    def __add__(self, other: "Preview") -> "Preview":
        rows = pd.concat([self.rows, other.rows], ignore_index=True)
        return Preview(rows, self.counts + other.counts, self.resources + other.resources)

    def text(self) -> str:
        table = self.rows.map(lambda cell: printable(str(cell))).to_string(index=False)
        lines = [table, ""]
        for noun in ("trial", "shared preparation"):
            done, left = self.counts[noun, True], self.counts[noun, False]
            total = f"{done + left:,} {noun}{'s' * (done + left != 1)}"
            lines.append(f"{total}: {done:,} already done, {left:,} to run")
        return "\n".join([*lines, *dict.fromkeys(self.resources), ""])


def preview(
    plans: list[Plan], scheduler: Scheduler, hardware: Hardware, need: Footprint
) -> Preview:
    """Trials that wait on a result to be drawn are counted, but not yet their preparations."""
    trials: dict[tuple[str, ...], set[str]] = {}
    stages: dict[tuple[str, ...], set[str]] = {}
    undrawn: Counter[tuple[str, ...]] = Counter()
    for search in scheduler.searches.values():
        cell = search.plan.cell
        row = (cell.dataset, cell.backbone, cell.row_title)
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
    ready = scheduler.store.ids("preparation") - (scheduler.queue.jobs.keys() - done)
    counts = Counter(("trial", trial in done) for trial in set().union(*trials.values()))
    counts["trial", False] += undrawn.total()
    counts.update(("shared preparation", one in ready) for one in set().union(*stages.values()))
    columns = ["dataset", "backbone", "method", "trials", "done", "preparations"]
    packing = scheduler.queue.packing
    resources = [_resources(p.cells[0], packing, hardware, need) for p in plans if p.cells]
    if more := sum(
        CellSearch(plan, awaits_winner=True).undrawn_trials for plan in scheduler.reserve
    ):
        resources.insert(
            0, f"seeds: auto may add up to {more:,} trials, for rows still in the race"
        )
    return Preview(pd.DataFrame(rows, columns=columns), counts, resources)


def _resources(plan: CellPlan, packing: Packing, hardware: Hardware, need: Footprint) -> str:
    job, bank = packing.place(plan.job(plan.draws[0].trial)), plan.study.config.resources.bank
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
