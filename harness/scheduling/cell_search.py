"""The state of one cell's search."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from dgbench.harness.core.jobs import JobOutcome
from dgbench.harness.core.records import UNDEFINED_SCORE, State
from dgbench.harness.planning.plan import CellPlan, Draw
from dgbench.harness.scheduling.search_algorithms import Tpe


@dataclass(eq=False)
class CellSearch:
    """One cell's search as it goes. No state is shared between cells."""

    plan: CellPlan
    draws: list[Draw] = field(default_factory=list)
    open: set[str] = field(default_factory=set)  # its unsettled trials
    rungs: defaultdict[int, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    awaits_winner: bool = False
    _untold: list[Draw] = field(default_factory=list)  # whose scores TPE lacks
    _tpe: Tpe | None = None

    @property
    def undrawn(self) -> int:
        drawn_on_the_way = self.plan.cell.role != "rerun" or self.awaits_winner
        return self.plan.cell.size - len(self.draws) if drawn_on_the_way else 0

    @property
    def undrawn_trials(self) -> int:
        if "leave-one-out" not in self.plan.study.config.selection:
            return self.undrawn
        with_extras = min(self.undrawn, 1) if self.plan.cell.role == "rerun" else self.undrawn
        return self.undrawn + with_extras * len(self.plan.maker.scenario.left_out)

    @property
    def held_extras(self) -> int:
        """Leave-one-out trials that wait for their candidate to finish."""
        if "leave-one-out" not in self.plan.study.config.selection:
            return 0
        return sum(len(draw.extras) for draw in self.draws if draw.trial.id in self.open)

    @property
    def is_over(self) -> bool:
        return not self.open and not self.undrawn

    def ended(self, settled: Mapping[str, JobOutcome], state: State) -> list[tuple[float, Draw]]:
        """The draws whose trials ended so, each after its score."""
        ends = ((settled.get(draw.trial.id), draw) for draw in self.draws)
        return [(search_score(end), draw) for end, draw in ends if end and end.state == state]

    def add(self, draw: Draw) -> None:
        self.draws.append(draw)
        self._untold.append(draw)

    def informed_draw(self, settled: Mapping[str, JobOutcome]) -> Draw:
        """TPE weighs scores by their order, so it gets them as drawn, and not as they ended."""
        tpe = self._tpe or Tpe(self.plan.recipe.spaces, self.plan.cell.seed)
        for draw in self._untold:
            if end := settled.get(draw.trial.id):
                tpe.tell(draw.candidate.values, search_score(end))
        self._untold = [draw for draw in self._untold if draw.trial.id not in settled]
        self._tpe = tpe if self.undrawn > 1 else None
        return self.plan.draw(tpe.suggest(len(self.draws)))


def search_score(end: JobOutcome) -> float:
    """A trial that diverged or failed is the worst. Left out, its settings would look untried."""
    is_void = end.state in ("diverged", "failed")
    return UNDEFINED_SCORE if is_void or end.score is None else end.score
