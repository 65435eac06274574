"""`keep_weights`: whose weights are stored, dropped as a search goes, or trained again."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator

from dgbench.harness.core.index import Cell, StudyIndex
from dgbench.harness.planning.plan import CellPlan
from dgbench.harness.results.selection.rules import choose
from dgbench.harness.scheduling.cell_search import CellSearch, search_score
from dgbench.harness.scheduling.job_queue import JobQueue


class WeightKeeper:
    """Cells share trials, so weights stay while any cell in the folder needs them."""

    def __init__(self, plans: list[CellPlan], queue: JobQueue) -> None:
        self._queue = queue
        self._planned = {(plan.study.name, plan.cell.key) for plan in plans}
        self._merges: dict[CellSearch, list[CellSearch]] = {}
        self._merged_from: dict[CellSearch, CellSearch] = {}
        # By trial: its cells, and a number that tells which of a cell's trials was drawn first.
        self._cells_of: defaultdict[str, dict[CellSearch, int]] = defaultdict(dict)
        self._numbers = itertools.count()
        self._leaders: dict[CellSearch, str] = {}  # what source validation chooses so far
        self._in_doubt: set[str] = set()  # whose weights may no longer be needed

    def watch(self, searches: dict[CellPlan, CellSearch]) -> None:
        """A merge comes together with its search."""
        for plan, search in searches.items():
            self._merges[search] = [searches[rerun] for rerun in plan.reruns if rerun.cell.merges]
            self._merged_from |= dict.fromkeys(self._merges[search], search)

    def add(self, search: CellSearch, trial: str) -> None:
        self._cells_of[trial].setdefault(search, next(self._numbers))
        if _policy(search) == "all":
            self._queue.want_weights(trial)
        elif trial in self._queue.settled:
            self._compare(search, trial)

    def keeps(self, trial: str) -> bool:
        """Whether its weights are needed, or may come to be."""
        needed_here = any(self._needs(search, trial) for search in self._cells_of[trial])
        return needed_here or trial in self._needed_elsewhere

    def on_settled(self, trial: str) -> None:
        for search in self._cells_of[trial]:
            if _policy(search) == "all":
                continue
            if trial == self._leaders.get(search):  # trained again, on a GPU to another score
                del self._leaders[search]
                for _, draw in search.ended(self._queue.settled, "done"):
                    self._compare(search, draw.trial.id)
            self._compare(search, trial)
            self.review(search)

    def review(self, search: CellSearch) -> None:
        """A winner that lacks weights is trained again only once no other can overtake it."""
        if _policy(search) == "all":
            return
        if members := self._merged_from.get(search):
            self._in_doubt.update(draw.trial.id for draw in members.draws)
        if search.is_over:
            for draw in search.draws:
                if self._needs(search, draw.trial.id):
                    self._queue.want_weights(draw.trial.id)

    def drop_unneeded(self) -> None:
        queue = self._queue
        while self._in_doubt:
            trial = self._in_doubt.pop()
            if trial in queue.weights and trial not in queue.pending and not self.keeps(trial):
                queue.drop_weights(trial)

    def _compare(self, search: CellSearch, trial: str) -> None:
        """Of a settled trial with the cell's leader. The first that was drawn wins a tie."""
        queue = self._queue

        def rank(one: str) -> tuple[float, int]:
            return search_score(queue.settled[one]), -self._cells_of[one][search]

        self._in_doubt.add(trial)
        if queue.settled[trial].state == "done" and queue.jobs[trial].spec.left_out is None:
            leader = self._leaders.get(search, trial)
            self._leaders[search] = max(leader, trial, key=rank)
            self._in_doubt.add(leader)

    def _needs(self, search: CellSearch, trial: str) -> bool:
        policy, role = _policy(search), search.plan.cell.role
        if policy == "all":
            return True
        if self._queue.jobs[trial].spec.left_out is not None:
            return False
        if any(map(self._is_to_come, self._merges[search])):
            return True
        if policy == "none" or role == "search":
            return False
        return role == "rerun" or trial in search.open or trial == self._leaders.get(search)

    def _is_to_come(self, merge: CellSearch) -> bool:
        trials = [draw.trial.id for draw in merge.draws]
        return merge.awaits_winner or any(
            trial in self._queue.pending or self._queue.settled[trial].state == "failed"
            for trial in trials
        )

    @functools.cached_property
    def _needed_elsewhere(self) -> set[str]:
        """By the cells that this run leaves alone. Read once its own indexes are saved."""
        return {
            trial
            for study in self._queue.store.studies()
            for cell in study.cells
            if (study.name, cell.key) not in self._planned
            for trial in self._needed_by(study, cell)
        }

    def _needed_by(self, study: StudyIndex, cell: Cell) -> Iterator[str]:
        run, store = study.runs.get(cell.run, study), self._queue.store
        policy = run.config.get("keep_weights", "all")
        trials = [candidate.trial for candidate in cell.candidates]
        if policy == "all":
            yield from (trial for candidate in cell.candidates for trial in candidate.trials())
        elif cell.role == "search":
            yield from trials if self._awaits_merge(study, cell) else ()
        elif policy == "winners":
            records = {trial: store.record(trial) for trial in trials}
            yield from (t for t, record in records.items() if not record or record.state != "done")
            if choice := choose("source-val", cell.candidates, records.get):
                yield choice.candidate.trial

    def _awaits_merge(self, study: StudyIndex, search: Cell) -> bool:
        for cell in study.cells:
            if cell.merges and (cell.place[:4], cell.seed) == (search.place[:4], search.seed):
                records = [self._queue.store.record(c.trial) for c in cell.candidates]
                return not records or not all(r and r.state == "done" for r in records)
        return False


def _policy(search: CellSearch) -> str:
    """The in-domain reference is never exported."""
    return search.plan.study.config.keep_weights if search.plan.cell.fold is None else "none"
