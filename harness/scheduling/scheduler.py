"""Decides what runs next, and what stops. Ray Tune and the in-process runner both follow it."""

from collections import defaultdict, deque
from dataclasses import replace
from itertools import zip_longest

from dgbench.harness.core.jobs import Job, JobOutcome
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.planning.plan import CellPlan, Draw
from dgbench.harness.results.selection.rules import choose
from dgbench.harness.results.store import Store
from dgbench.harness.scheduling.cell_search import CellSearch
from dgbench.harness.scheduling.job_queue import JobQueue
from dgbench.harness.scheduling.retention import WeightKeeper
from dgbench.harness.scheduling.search_algorithms import asha_continues
from dgbench.harness.scheduling.seed_race import seed_races


class Scheduler:
    """Reads the store when it is made, and writes nothing until jobs are taken."""

    def __init__(self, plans: list[CellPlan], store: Store) -> None:
        self.store = store
        self.queue = JobQueue(store, self._on_settled)
        self.searches: dict[CellPlan, CellSearch] = {}
        self._keeper = WeightKeeper(plans, self.queue)
        self._watchers: defaultdict[str, list[tuple[CellSearch, Draw]]] = defaultdict(list)
        self._unsaved: deque[tuple[CellPlan, int, Draw]] = deque()
        self._informed: deque[CellSearch] = deque()
        self._races = list(seed_races(plans, store))
        held = {plan for race in self._races for plan in race.held}
        self._start([plan for plan in plans if plan not in held])
        while self._add_seeds():  # an earlier run may have ended just before a step
            pass

    @property
    def finished(self) -> bool:
        return not (self.queue.pending or self._informed or self._races)

    @property
    def reserve(self) -> list[CellPlan]:
        """The cells that `seeds: auto` may yet run."""
        return [plan for race in self._races for plan in race.held]

    def remaining(self) -> int:
        """The jobs that are left, with those that wait on a result to be drawn or released."""
        later = sum(search.undrawn_trials + search.held_extras for search in self.searches.values())
        return len(self.queue.pending) + later

    def seconds_left(self) -> float | None:
        return self.queue.seconds_left(self.remaining() - len(self.queue.pending))

    def jobs_in_play(self) -> list[Job]:
        """Those that are pending, and those of unfinished searches, which later ones resemble."""
        trials = set(self.queue.pending)
        for search in self.searches.values():
            for draw in () if search.is_over else search.draws:
                trials |= {draw.trial.id, *draw.candidate.preparations}
        return [job for trial, job in self.queue.jobs.items() if trial in trials]

    def next_job(self) -> Job | None:
        """None if nothing can start until a running job ends."""
        job = self.queue.take()
        while job is None and (self._draw_informed() or self._add_seeds()):
            job = self.queue.take()
        self.save()
        if job is None or job.spec.role == "preparation":
            return job
        return replace(job, keep_weights=self._keeper.keeps(job.spec.id))

    def report(self, job: Job, outcome: JobOutcome) -> bool:
        """Take an outcome from a worker. Returns whether that job should go on."""
        if outcome.state != "running":
            self.queue.finish(job, outcome)
            self.save()
            return False
        trial, rung = job.spec.id, max(outcome.rung_scores)
        goes_on = not self.queue.jobs[trial].rungs
        for search in {search for search, _ in self._watchers[trial]}:
            earlier = [score for other, score in search.rungs[rung].items() if other != trial]
            reduction = search.plan.study.config.search.reduction
            goes_on |= asha_continues(outcome.rung_scores[rung], earlier, reduction)
            search.rungs[rung][trial] = outcome.rung_scores[rung]
        if not goes_on:
            self.queue.eta.note(job, outcome.seconds)
            self.queue.stop(job)
        return goes_on

    def save(self) -> None:
        """Store the new draws, and drop the weights that nothing needs any more."""
        self._keeper.drop_unneeded()
        while self._unsaved:
            plan, position, draw = self._unsaved.popleft()
            self.store.save_draw(plan.cell, position, draw.candidate)

    def _start(self, plans: list[CellPlan]) -> None:
        new = {plan: CellSearch(plan, awaits_winner=plan.cell.role == "rerun") for plan in plans}
        self.searches |= new
        self._keeper.watch(new)
        # A sample of every cell before the next of any: tables fill evenly, and ASHA and Optuna
        # have results to go by.
        known = self._known_draws(plans)
        for draws in zip_longest(*known.values()):
            for plan, draw in zip(known, draws, strict=True):
                if draw is not None:
                    self._add(new[plan], draw)
        for plan, search in list(self.searches.items()):
            if plan in new or any(rerun in new for rerun in plan.reruns):
                self._conclude(search)
                self._keeper.review(search)
        self._informed += (new[plan] for plan in known if new[plan].undrawn)

    def _add_seeds(self) -> bool:
        """Whether any table was ready for its next step, or its end."""
        due = [race for race in self._races if race.is_due(self.searches)]
        for race in due:
            if plans := race.release(self.searches):
                self._start(plans)
            else:
                self._races.remove(race)
        return bool(due)

    def _known_draws(self, plans: list[CellPlan]) -> dict[CellPlan, list[Draw]]:
        """Each cell's planned draws, then those that Optuna made in earlier runs."""
        cells = {
            plan: plan.cell.model_copy(update={"candidates": [d.candidate for d in plan.draws]})
            for plan in plans
            if plan.cell.role != "rerun"
        }
        self.store.add_draws(list(cells.values()))
        known = {plan: list(plan.draws) for plan in cells}
        for plan, draws in known.items():
            self._unsaved += [(plan, i, d) for i, d in enumerate(draws) if plan.cell.in_reserve]
            for stored in cells[plan].candidates[len(draws) :]:
                draws.append(plan.draw(stored.values))
                if draws[-1].candidate != stored:  # a selection rule was added, say
                    self._unsaved.append((plan, len(draws) - 1, draws[-1]))
        return known

    def _draw_informed(self) -> bool:
        for _ in range(len(self._informed)):
            search = self._informed.popleft()
            # Behind a preparation it would draw every sample before seeing any result.
            if self.queue.is_blocked(search.draws[-1].trial):
                self._informed.append(search)
                continue
            self._add_new(search, search.informed_draw(self.queue.settled))
            if search.undrawn:
                self._informed.append(search)
            self._conclude(search)
            self._keeper.review(search)
            return True
        return False

    def _add_new(self, search: CellSearch, draw: Draw) -> None:
        self._unsaved.append((search.plan, len(search.draws), draw))
        self._add(search, draw)

    def _add(self, search: CellSearch, draw: Draw) -> None:
        search.add(draw)
        self._want(search, draw, draw.trial)

    def _want(self, search: CellSearch, draw: Draw, spec: TrialSpec, whole: bool = False) -> None:
        def make_job(spec: TrialSpec) -> Job:
            job = search.plan.job(spec)
            return replace(job, rungs=()) if whole else job

        self.queue.want(spec, make_job, search.plan.study.config.retries)
        self._keeper.add(search, spec.id)
        if spec.id in self.queue.settled:
            self._follow_up(search, draw, spec.id)
        else:
            search.open.add(spec.id)
            self._watchers[spec.id].append((search, draw))

    def _on_settled(self, trial: str) -> None:
        watchers = self._watchers.pop(trial, [])
        for search, draw in watchers:
            search.open.discard(trial)
            self._follow_up(search, draw, trial)
        for search, _ in watchers:
            self._conclude(search)
        self._keeper.on_settled(trial)

    def _follow_up(self, search: CellSearch, draw: Draw, trial: str) -> None:
        outcome = self.queue.settled[trial]
        if trial != draw.trial.id:
            return
        for rung, score in outcome.rung_scores.items():
            search.rungs[rung][trial] = score
        if outcome.state == "done":  # no rule can choose any other, so it needs no extra trials
            for extra in draw.extras:
                self._want(search, draw, extra)

    def _conclude(self, search: CellSearch) -> None:
        if not search.is_over:
            return
        stopped, done = (search.ended(self.queue.settled, state) for state in ("stopped", "done"))
        if stopped and not done:
            # What they were stopped for has since diverged, failed or left the search.
            _, best = max(stopped, key=lambda pair: pair[0])
            self._want(search, best, best.trial, whole=True)
        else:
            self._release_reruns(search, list(dict.fromkeys(draw.trial.id for _, draw in done)))

    def _release_reruns(self, search: CellSearch, done: list[str]) -> None:
        started = filter(None, map(self.searches.get, search.plan.reruns))
        if not (reruns := [rerun for rerun in started if rerun.awaits_winner]):
            return
        candidates = [draw.candidate for draw in search.draws]
        for rule in search.plan.study.config.selection:
            if choice := choose(rule, candidates, self.store.record):
                values = choice.candidate.values
                for rerun in reruns:
                    plan = rerun.plan
                    merges = plan.cell.merges
                    draw = plan.merge(done, values, rule) if merges else plan.draw(values, rule)
                    self._add_new(rerun, draw)
        for rerun in reruns:
            rerun.awaits_winner = False
            self._keeper.review(rerun)
