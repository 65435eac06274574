"""The model of a row that is exported, and what the report says of it."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.records import UNDEFINED_SCORE
from dgbench.harness.reporting.text.notes import findings, outdated
from dgbench.harness.reporting.text.words import count, main_title, some
from dgbench.harness.results.leaderboard import Leaderboard, leaderboard
from dgbench.harness.results.leaderboard.recommendation import recommend_among
from dgbench.harness.results.scores.evaluation import evaluate
from dgbench.harness.results.selection.models import Model, selected_models
from dgbench.harness.results.selection.rules import validation_metric
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.lookup import require_one
from dgbench.harness.serving.model import Origin, RowScore


def recommended_row(cells: Sequence[StoredCell]) -> tuple[Leaderboard, str]:
    """Its leaderboard and its label."""
    require_one(cells, "dataset", "--{}")
    boards = [leaderboard(one, "source-val") for one in evaluate(cells, ["source-val"])]
    board, found = recommend_among(boards, boards[0].headline)
    if found.label is None:
        raise InputError(
            "No row is recommended, and `dgbench report` says why. To export one all the same, "
            f"name it with --method: {some(board.by_label)}."
        )
    return board, found.label


def winner_of(
    row: Sequence[StoredCell], target: str | None, seed: int | None, refit: bool
) -> tuple[Model, Origin]:
    """The origin's notes are what to warn of."""
    if target is None and not refit:
        require_one(row, "target", "--{}")
    models = selected_models(row, target, seed)
    # The settings that most targets chose, and on a tie the best on source validation.
    votes = Counter(digest(model.candidate.values) for model in models)
    winner = max(models, key=lambda model: (votes[digest(model.candidate.values)], model.score))

    cell, metric = winner.cell, validation_metric(winner.record)
    asked = [cell.metrics[0], metric, *["accuracy"] * (cell.task == "classification")]
    board = leaderboard(evaluate(row, ["source-val"], asked)[0], "source-val")
    main = board.main_column(board.headline)[winner.label]
    why_outdated = outdated(board.rows[0].outdated)
    notes = [why_outdated] if why_outdated else []
    if main.failure:
        flattered = f"Some models of '{winner.label}' gave no figure ({main.failure})"
        if seed is None:
            raise InputError(
                f"{flattered}, so the rest flatter it. `dgbench status` says why. Put that right "
                "and run the study again, or name a model that finished with --seed."
            )
        notes.append(f"{flattered}, so the rest flatter it.")
    if any(model.unfinished for model in models):
        notes.append(
            "The search is unfinished: some of its trials have failed or are yet to run, so its "
            "choice may change. Run the study again to finish it."
        )
    if refit:
        notes.append(_estimate(board, main.mean, len(main.values)))

    targets = {name for model in models for name in model.cell.targets}
    seeds = board.layout.seeds if refit else [cell.seed]
    accuracies = _held_out(board, winner.label, "accuracy", targets, seeds)
    sign = 1 if board.facts(metric).higher_is_better else -1
    timeline = winner.record.spec.dataset.settings.get("timeline")
    every_domain = timeline or [*cell.sources, *cell.validation_domains, *cell.targets]
    return winner, Origin(
        study=winner.stored.studies[0].name,
        dataset=cell.dataset,
        backbone=cell.backbone,
        method=cell.label,
        sources=every_domain if refit else cell.sources,
        targets=[] if refit else cell.targets,
        seed=cell.seed,
        trial=winner.record.spec.id,
        values=winner.candidate.values,
        refit=refit,
        metric=metric,
        validation_score=None if winner.score == UNDEFINED_SCORE else sign * winner.score,
        target_scores=_held_out(board, winner.label, metric, targets, seeds),
        target_accuracy={name: value for name, value in accuracies.items() if value is not None},
        row=RowScore(
            metric=board.headline,
            over=board.main(board.headline)[1],
            mean=main.mean,
            std=main.spread("std"),
            seeds=len(main.values),
        ),
        data_findings=findings([model.cell for model in models]),
        outdated=why_outdated,
        notes=notes,
    )


def _held_out(
    board: Leaderboard, label: str, metric: str, targets: set[str], seeds: list[int]
) -> dict[str, float | None]:
    """The mean over these seeds in each target, or in each domain's test split."""
    found = {}
    for heading, name in board.domains(metric).items():
        values = [
            v for seed, v in board.columns[metric, heading][label].values.items() if seed in seeds
        ]
        if name in targets or not targets:
            found[name] = fmean(values) if values else None
    return found


def _estimate(board: Leaderboard, mean: float | None, seeds: int) -> str:
    figure = "undefined" if mean is None else f"{mean:,.6g}{board.facts(board.headline).unit}"
    return (
        "This model was trained on every domain, so it has no held-out score of its own. Its "
        f"score is the study's estimate: a held-out {main_title(board, board.headline)} of "
        f"{figure}, over {count(seeds, 'seed')}."
    )
