"""The plan: every cell of a study, and the trials that are known before any has run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dgbench.harness.config.metric_choice import check_metric
from dgbench.harness.config.problems import Problems
from dgbench.harness.config.reading import Study
from dgbench.harness.config.recipes import Point, Recipe
from dgbench.harness.config.schema import MAX_TRIALS, Winner
from dgbench.harness.config.spaces import Values
from dgbench.harness.core.default_rates import usual_rate
from dgbench.harness.core.errors import InputError, Unsuitable
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import FOLDS, SEED_STEPS, Candidate, Cell, Rule, StudyIndex
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import CrossFit, TrialSpec
from dgbench.harness.data.cross_fitting import why_not_cross_fit
from dgbench.harness.identity.rows import cell_key
from dgbench.harness.identity.trials import cross_fit_spec
from dgbench.harness.planning.backbones import ResolvedBackbones
from dgbench.harness.planning.hardware import Hardware
from dgbench.harness.planning.needs import check_search, check_warmups
from dgbench.harness.planning.rows import row_cell
from dgbench.harness.planning.scenarios import Scenario
from dgbench.harness.planning.specs import SpecMaker, with_method_keys
from dgbench.harness.planning.study_index import make_index
from dgbench.harness.planning.unused_settings import Setup, Titles, unused_settings
from dgbench.harness.results.leaderboard import DEFAULT_BASELINE
from dgbench.harness.results.store import Store


@dataclass(frozen=True)
class Draw:
    """A candidate with the specs behind its ids."""

    candidate: Candidate
    trial: TrialSpec
    extras: list[TrialSpec]  # leave-one-out's

    @classmethod
    def of(
        cls, trial: TrialSpec, extras: dict[str, TrialSpec], values: Values, rule: Rule | None
    ) -> "Draw":
        stages = [stage for spec in (trial, *extras.values()) for stage in spec.chain()[1:]]
        candidate = Candidate(
            trial=trial.id,
            values=values,
            left_out={domain: spec.id for domain, spec in extras.items()},
            preparations=[stage.id for stage in stages],
            rule=rule,
        )
        return cls(candidate, trial, list(extras.values()))


@dataclass(eq=False)
class CellPlan:
    cell: Cell  # without its candidates, which are in `draws`
    study: Study
    recipe: Recipe
    maker: SpecMaker
    gpus: float
    draws: list[Draw] = field(default_factory=list)
    reruns: list["CellPlan"] = field(default_factory=list)  # that wait for this cell's winner

    @property
    def indexed(self) -> list[Draw]:
        """A cell in reserve gets its draws from the scheduler, if its seed comes to run."""
        return [] if self.cell.in_reserve else self.draws

    def draw(self, values: Values, rule: Rule | None = None) -> Draw:
        point, seed = self.point(values), self.cell.seed
        leaves_out = "leave-one-out" in ([rule] if rule else self.study.config.selection)
        trial, left_out = self.maker.make(point, seed), self.maker.scenario.left_out
        extras = {d: self.maker.make(point, seed, d) for d in left_out if leaves_out}
        return Draw.of(trial, extras, values, rule)

    def merge(self, member_ids: Sequence[str], values: Values, rule: Rule) -> Draw:
        """The trial that merges these finished ones, with the settings of the search's winner."""
        trial = self.maker.make(self.point(values), self.cell.seed, members=member_ids)
        return Draw.of(trial, {}, values, rule)

    def in_domain(self) -> Iterator["CellPlan"]:
        """A cell for each fold. Each candidate is tried with the sources and without them."""
        cell, config = self.cell, self.study.config
        points = [draw.candidate.values for draw in self.draws]
        if cell.role == "rerun":
            points = self.recipe.planned_values(config.search.seed)
        specs = [(values, self.maker.make(self.point(values), cell.seed)) for values in points]
        for fold in range(FOLDS) if cell.role != "search" and not cell.in_reserve else ():
            draws = [
                Draw.of(cross_fit_spec(spec, how), {}, values | how.model_dump(), None)
                for values, spec in specs
                for how in (CrossFit(fold=fold, with_sources=too) for too in (False, True))
            ]
            search = {"role": "own", "algorithm": "grid", "scheduler": "none", "size": len(draws)}
            own = cell.model_copy(update={"key": digest([cell.key, fold]), "fold": fold, **search})
            yield replace(self, cell=own, draws=draws, reruns=[])

    def point(self, values: Values) -> Point:
        problems = Problems(self.study.document)
        point = self.recipe.point(values, problems)
        problems.raise_any()
        assert point is not None
        return point

    def job(self, spec: TrialSpec) -> Job:
        config = self.study.config
        resources, bank = config.resources, config.resources.bank
        job = Job(spec, resources.cpus, self.gpus, checkpoint_seconds=config.checkpoint_seconds)
        if spec.role == "preparation":
            return replace(job, bank_shards=bank.shards, bank_cpus=bank.cpus, bank_gpus=bank.gpus)
        stoppable = self.cell.scheduler == "asha" and spec.left_out is None
        return replace(job, rungs=config.search.rung_shares) if stoppable else job


@dataclass
class Plan:
    study: Study
    gpus: float
    bfloat16: bool
    gpu_warnings: list[str]
    cells: list[CellPlan] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # the warnings that a report should carry too
    warnings: list[str] = field(default_factory=list)

    def holds_on(self, hardware: Hardware) -> bool:
        """Whether planning for that hardware would give the same."""
        return _use_of(hardware, self.study) == (self.gpus, self.bfloat16, self.gpu_warnings)

    def index(self, store: Store) -> StudyIndex:
        cells = [
            plan.cell.model_copy(update={"candidates": [d.candidate for d in plan.indexed]})
            for plan in self.cells
            if self.study.asks_for(plan.cell)
        ]
        notes = self.study.warnings() + self.notes
        return make_index(self.study, cells, notes, self.bfloat16, store)


def make_plan(
    study: Study, scenarios: list[Scenario], hardware: Hardware, store: Store | None = None
) -> Plan:
    """Raises an `InputError` that lists everything that makes the study impossible."""
    config, problems = study.config, Problems(study.document)
    plan = Plan(study, *_use_of(hardware, study))

    backbones = ResolvedBackbones(study.backbone_folder)
    for recipe in study.recipes:
        _search_rate(recipe, scenarios, backbones, problems)
    _check_size(study, scenarios, problems)
    probed = [(r, [r.point(values, problems) for values in r.probes()]) for r in study.recipes]
    problems.raise_any()
    setups = [
        Setup(
            recipe,
            scenario.as_table() if recipe.counts_terms else scenario,
            [*filter(None, points)],
        )
        for scenario in scenarios
        for recipe, points in probed
    ]
    skipped: dict[Titles, str] = {}  # a row that one target does not suit leaves its whole table
    for setup in setups:
        if reason := _add_row(plan, setup, backbones, problems):
            skipped.setdefault(setup.titles, reason)
    plan.cells = [cell for cell in plan.cells if cell.cell.place[:3] not in skipped]
    plan.notes = _left_out(skipped)
    if not (setups := [setup for setup in setups if setup.titles not in skipped]):
        problems.add(("methods",), " ".join(["No method suits this study.", *plan.notes]))
    named = [entry.name for entry in config.methods]
    named += [cell.method for cell in study.earlier.index.cells] if study.earlier else []
    if config.in_domain and DEFAULT_BASELINE not in named:
        message = f"`in_domain` trains the baseline on the targets. Add {DEFAULT_BASELINE}."
        problems.add(("in_domain",), message)
    if not (problems.messages or study.earlier):
        _check_winners(config.winners or [], plan.cells, problems)
    problems.raise_any()

    seeds = [winner.seed for winner in config.winners or []] or config.seeds
    planned, earlier = [cell.cell for cell in plan.cells], study.earlier
    plan.warnings = [
        *plan.notes,
        *dict.fromkeys(plan.warnings),
        *plan.gpu_warnings,
        *(_missing_curves(plan.cells, store) if store else []),
        *(earlier.warnings(planned, seeds) if earlier else unused_settings(study, setups)),
    ]
    return plan


def _use_of(hardware: Hardware, study: Study) -> tuple[float, bool, list[str]]:
    """All that a plan takes from it: a trial's GPUs, whether they get bfloat16, and warnings."""
    asked = study.config.resources.gpus
    gpus = asked if asked is not None else float(hardware.has_gpus)
    bfloat16 = study.earlier.run.bfloat16 if study.earlier else None
    if bfloat16 is None:
        bfloat16 = bool(gpus) and hardware.bfloat16
    return gpus, bfloat16, hardware.gpu_warnings() if asked != 0 else []


def _search_rate(
    recipe: Recipe, scenarios: list[Scenario], backbones: ResolvedBackbones, problems: Problems
) -> None:
    """No one range suits a search over optimisers or backbones, so there each keeps its own."""
    if not recipe.rate_is_open:
        return
    with problems.at(*recipe.backbone_at):
        rates = {
            usual_rate(
                train.optimizer, backbones.resolve(point.backbone, scenario).backbone, train.head
            )
            for point in filter(None, (recipe.point(v, problems) for v in recipe.probes()))
            for train in [with_method_keys(point.train, recipe.method_class, point)]
            for scenario in scenarios
        }
        if len(rates) == 1:
            recipe.search_around(*rates)


def _add_row(
    plan: Plan, setup: Setup, backbones: ResolvedBackbones, problems: Problems
) -> str | None:
    """Gives the reason, if the row is wanted only where it suits the study, and does not."""
    study, recipe, points = plan.study, setup.recipe, setup.points
    # Each block names the place that a mistake in it is reported at, and ends at the first.
    with problems.at(*recipe.backbone_at):
        resolved = [backbones.resolve(point.backbone, setup.scenario) for point in points]
        scenario = setup.scenario.for_image_size(resolved[0].image_size)
        maker = SpecMaker(study.config, recipe.method, scenario, plan.bfloat16, backbones)
        plan.warnings += backbones.warnings(points[0].backbone, scenario)
        with problems.at(*recipe.locate("train", ("validation_metric",))):
            for point in points:
                check_metric(maker.training(point.train).validation_metric, [scenario.task])
            with problems.at(*recipe.method_at):
                try:
                    plan.cells += _checked_cells(plan, setup, maker)
                except Unsuitable as refusal:
                    if recipe.method.if_suitable:
                        return refusal.reason
                    raise
    return None


def _left_out(skipped: dict[Titles, str]) -> list[str]:
    """A note for each table and reason."""
    labels: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for (dataset, backbone, label), reason in skipped.items():
        labels[dataset, backbone, reason].append(label)
    return [
        f"Left out of {dataset} on {backbone}: {', '.join(own)}. "
        f"{'Each' if own[1:] else 'It'} {reason}."
        for (dataset, backbone, reason), own in labels.items()
    ]


def _checked_cells(plan: Plan, setup: Setup, maker: SpecMaker) -> list[CellPlan]:
    study, row = plan.study, row_cell(setup.recipe, maker, setup.points, setup.scenario)
    check_search(setup.recipe, setup.points[0])
    cells = _cells_of_row(CellPlan(row, study, setup.recipe, maker, plan.gpus))
    draws = {repr(draw.candidate.values): draw for cell in cells for draw in cell.draws}
    specs = [spec for draw in draws.values() for spec in (draw.trial, *draw.extras)]
    if cells and row.algorithm == "optuna":  # which will draw more, up to the extremes
        specs += [maker.make(point, cells[0].cell.seed) for point in setup.points]
    check_warmups(specs, setup.scenario.dataset)
    baseline = next((one for one in study.config.methods if one.name == DEFAULT_BASELINE), None)
    if study.config.in_domain and setup.recipe.method is baseline:
        if why := why_not_cross_fit(maker.scenario.dataset):
            plan.warnings.append(f"{row.dataset}: no in-domain reference, as {why}.")
        else:
            cells += [fold for cell in cells for fold in cell.in_domain()]
    for cell in cells:
        cell.reruns = [rerun for rerun in cell.reruns if study.asks_for(rerun.cell)]
    return [cell for cell in cells if cell.reruns or study.asks_for(cell.cell)]


def _cells_of_row(row: CellPlan) -> list[CellPlan]:
    config, recipe = row.study.config, row.recipe

    def cell_for(seed: int, values: list[Values], **changes: Any) -> CellPlan:
        cell = row.cell.model_copy(update={"seed": seed, **changes})
        cell.key, cell.most_seeds = cell_key(cell), config.most_seeds
        cell.in_reserve = SEED_STEPS[0] <= seed < (config.most_seeds or 0) and not config.winners
        plan = replace(row, cell=cell, draws=[], reruns=[])
        plan.draws = [plan.draw(point) for point in values]
        return plan

    def search_for(seed: int, rerun_seeds: list[int]) -> list[CellPlan]:
        search = cell_for(seed, recipe.planned_values(seed), role="search")
        rerun = {"role": "rerun", "size": len(config.selection), "scheduler": "none"}
        search.reruns = [cell_for(s, [], merges=recipe.merges, **rerun) for s in rerun_seeds]
        return [search, *search.reruns]

    own = [winner for winner in config.winners or [] if _is_winner_of(winner, row.cell)]
    if recipe.merges:  # only trials that share a seed, and so a first network, can be merged
        seeds = [winner.seed for winner in own] if config.winners else config.seeds
        return [plan for seed in seeds for plan in search_for(seed, [seed])]
    if config.winners is not None:
        if misfit := next((w for w in own if w.values.keys() != recipe.spaces.keys()), None):
            raise InputError(
                f"Its winner has values for {sorted(misfit.values)}, and it searches "
                f"{sorted(recipe.spaces)}. Make them agree, under `winners`."
            )
        return [cell_for(winner.seed, [winner.values]) for winner in own]
    if config.search.mode == "per_seed" or not recipe.spaces:
        return [cell_for(seed, recipe.planned_values(seed)) for seed in config.seeds]
    return search_for(config.search.seed, config.seeds)


def _is_winner_of(winner: Winner, cell: Cell) -> bool:
    titles = (winner.dataset, winner.backbone, winner.label, set(winner.targets))
    return titles == (cell.dataset, cell.backbone, cell.label, set(cell.targets))


def _check_winners(winners: list[Winner], cells: list[CellPlan], problems: Problems) -> None:
    if winners and "seeds" in problems.document.overridden:
        problems.add(("seeds",), "Each winner names its own seed. Edit `winners` instead.")
    for position, winner in enumerate(winners):
        if not any(_is_winner_of(winner, plan.cell) for plan in cells):
            message = "No cell has this winner's dataset, backbone, label and targets. Remove it."
            problems.add(("winners", position), message)


def _check_size(study: Study, scenarios: list[Scenario], problems: Problems) -> None:
    config = study.config
    leaves_out = "leave-one-out" in config.selection
    if leaves_out and any(len(scenario.sources) < 2 for scenario in scenarios):
        problems.add(("selection",), "leave-one-out needs at least two source domains. Add one.")
    seeds, once = len(config.seeds), config.search.mode == "once"
    per_scenario = sum(
        max(recipe.size, seeds) if once and not recipe.merges else recipe.size * seeds
        for recipe in study.recipes
    )
    trials = per_scenario * sum(1 + leaves_out * len(scenario.left_out) for scenario in scenarios)
    if trials > MAX_TRIALS and config.winners is None:
        raise InputError(
            f"{study.document.origin}: this study has {trials:,} trials, and the limit is "
            f"{MAX_TRIALS:,}. Use smaller grids, fewer samples or fewer seeds."
        )


def _missing_curves(cells: list[CellPlan], store: Store) -> list[str]:
    """A warning, if a trial is reused that was not run with all that it now asks for."""
    missing: dict[str, None] = {}
    stored = store.ids()
    for spec in (cell.draws[0].trial for cell in cells if cell.draws):
        wanted = [*spec.diagnostics, *spec.metrics]
        extras = [n for n in wanted if n not in ("accuracy", spec.train["validation_metric"])]
        record = store.record(spec.id) if extras and spec.id in stored else None
        if record and record.state == "done":
            has = {*record.spec.diagnostics, *record.history.metrics}
            missing |= dict.fromkeys(name for name in extras if name not in has)
    advice = "To get those, run into a new --out."
    warning = f"Finished trials are reused that have no curves of {', '.join(missing)}. {advice}"
    return [warning] if missing else []
