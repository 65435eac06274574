"""Decides what runs next, and what stops. Ray Tune and the in-process runner both follow it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from dgbench.harness.core.jobs import Job, Outcome
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.results.selection import choose
from dgbench.harness.results.store import Store
from dgbench.harness.study.ledger import Ledger
from dgbench.harness.study.plan import CellPlan, Draw
from dgbench.harness.study.search import asha_continues, optuna_suggests


@dataclass(eq=False)
class Course:
    """One cell's search as it goes. No state is shared between cells."""

    plan: CellPlan
    draws: list[Draw] = field(default_factory=list)
    open: set[str] = field(default_factory=set)  # its unsettled trials
    rungs: defaultdict[int, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    awaits_winner: bool = False

    @property
    def undrawn(self) -> int:
        drawn_on_the_way = self.plan.cell.role != "rerun" or self.awaits_winner
        return self.plan.cell.size - len(self.draws) if drawn_on_the_way else 0

    @property
    def undrawn_trials(self) -> int:
        if "leave-one-out" not in self.plan.study.config.selection:
            return self.undrawn
        with_extras = min(self.undrawn, 1) if self.plan.cell.role == "rerun" else self.undrawn
        return self.undrawn + with_extras * len(self.plan.cell.sources)

    @property
    def held_extras(self) -> int:
        """Leave-one-out trials that wait for their candidate to finish."""
        return sum(len(d.extras) for d in self.draws if d.extras and d.trial.id in self.open)


class Agenda:
    """Reads the store when it is made, and writes nothing until jobs are taken."""

    def __init__(self, plans: list[CellPlan], store: Store) -> None:
        self.store = store
        self.ledger = Ledger(store, self._on_settled)
        self.courses = {p: Course(p, awaits_winner=p.cell.role == "rerun") for p in plans}
        self._watchers: defaultdict[str, list[tuple[Course, Draw]]] = defaultdict(list)
        self._unsaved: list[tuple[CellPlan, int, Draw]] = []

        # A sample of every cell before the next of any: tables fill evenly, and ASHA and Optuna
        # have results to go by.
        known = self._known_draws(plans)
        for draws in zip_longest(*known.values()):
            for plan, draw in zip(known, draws, strict=True):
                if draw is not None:
                    self._add(self.courses[plan], draw)
        for course in self.courses.values():
            self._conclude(course)
        searching = (c for c in self.courses.values() if c.plan.cell.role != "rerun")
        self._informed = deque(course for course in searching if course.undrawn)

    @property
    def finished(self) -> bool:
        return not self.ledger.unsettled and not self._informed

    def remaining(self) -> int:
        """The jobs that are left, with those that wait on a result to be drawn or released."""
        later = sum(course.undrawn_trials + course.held_extras for course in self.courses.values())
        return self.ledger.unsettled + later

    def next_job(self) -> Job | None:
        """None if nothing can start until a running job ends."""
        job = self.ledger.take()
        while job is None and self._draw_informed():
            job = self.ledger.take()
        self.save_draws()
        return job

    def report(self, job: Job, outcome: Outcome) -> bool:
        """Take an outcome from a worker. Returns whether that job should go on."""
        if outcome.state != "running":
            self.ledger.finish(job, outcome)
            return False
        trial, rung = job.spec.id, max(outcome.rung_scores)
        goes_on = not self.ledger.jobs[trial].rungs
        for course in {course for course, _ in self._watchers[trial]}:
            earlier = [score for other, score in course.rungs[rung].items() if other != trial]
            reduction = course.plan.study.config.search.reduction
            goes_on |= asha_continues(outcome.rung_scores[rung], earlier, reduction)
            course.rungs[rung][trial] = outcome.rung_scores[rung]
        if not goes_on:
            self.ledger.stop(job)
        return goes_on

    def save_draws(self) -> None:
        while self._unsaved:
            plan, position, draw = self._unsaved.pop(0)
            self.store.save_draw(plan.cell, position, draw.candidate)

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
            for stored in cells[plan].candidates[len(draws) :]:
                draws.append(plan.draw(stored.values))
                if draws[-1].candidate != stored:  # a selection rule was added, say
                    self._unsaved.append((plan, len(draws) - 1, draws[-1]))
        return known

    def _draw_informed(self) -> bool:
        for _ in range(len(self._informed)):
            course = self._informed.popleft()
            # Behind a preparation it would draw every sample before seeing any result.
            if self.ledger.is_blocked(course.draws[-1].trial):
                self._informed.append(course)
                continue
            plan = course.plan
            values = optuna_suggests(
                plan.recipe.spaces, self._scores(course), plan.cell.seed, len(course.draws)
            )
            self._add_new(course, plan.draw(values))
            if course.undrawn:
                self._informed.append(course)
            self._conclude(course)
            return True
        return False

    def _scores(self, course: Course) -> Iterator[tuple[dict[str, object], float]]:
        for draw in course.draws:
            outcome = self.ledger.settled.get(draw.trial.id)
            if outcome is not None and outcome.state != "failed":
                diverged = outcome.state == "diverged"
                yield draw.candidate.values, 0.0 if diverged else outcome.score or 0.0

    def _add_new(self, course: Course, draw: Draw) -> None:
        self._unsaved.append((course.plan, len(course.draws), draw))
        self._add(course, draw)

    def _add(self, course: Course, draw: Draw) -> None:
        course.draws.append(draw)
        self._want(course, draw, draw.trial)

    def _want(self, course: Course, draw: Draw, spec: TrialSpec, whole: bool = False) -> None:
        def make_job(spec: TrialSpec) -> Job:
            job = course.plan.job(spec)
            return replace(job, rungs=()) if whole else job

        self.ledger.want(spec, make_job, course.plan.study.config.retries)
        if spec.id in self.ledger.settled:
            self._follow_up(course, draw, spec.id)
        else:
            course.open.add(spec.id)
            self._watchers[spec.id].append((course, draw))

    def _on_settled(self, trial: str) -> None:
        watchers = self._watchers.pop(trial, [])
        for course, draw in watchers:
            course.open.discard(trial)
            self._follow_up(course, draw, trial)
        for course, _ in watchers:
            self._conclude(course)

    def _follow_up(self, course: Course, draw: Draw, trial: str) -> None:
        outcome = self.ledger.settled[trial]
        if trial != draw.trial.id:
            return
        for rung, score in outcome.rung_scores.items():
            course.rungs[rung][trial] = score
        if outcome.state == "done":  # no rule can choose any other, so it needs no extra trials
            for extra in draw.extras:
                self._want(course, draw, extra)

    def _conclude(self, course: Course) -> None:
        if course.open or course.undrawn:
            return
        ends = [(end, d) for d in course.draws if (end := self.ledger.settled.get(d.trial.id))]
        stopped = [(end.score or 0.0, draw) for end, draw in ends if end.state == "stopped"]
        if stopped and not any(end.state == "done" for end, _ in ends):
            # What they were stopped for has since diverged, failed or left the search.
            _, best = max(stopped, key=lambda pair: pair[0])
            self._want(course, best, best.trial, whole=True)
        else:
            self._release_reruns(course)

    def _release_reruns(self, course: Course) -> None:
        reruns = [self.courses[plan] for plan in course.plan.reruns]
        if not any(rerun.awaits_winner for rerun in reruns):
            return
        candidates = [draw.candidate for draw in course.draws]
        for rule in course.plan.study.config.selection:
            if choice := choose(rule, candidates, self.store.record):
                for rerun in reruns:
                    self._add_new(rerun, rerun.plan.draw(choice.candidate.values, rule))
        for rerun in reruns:
            rerun.awaits_winner = False
