"""The in-domain reference: its row, the two parts of the drop, and what each row wins back."""

from collections.abc import Iterator, Sequence

from dgbench.harness.core.index import FOLDS
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables import fields
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text import words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import Key
from dgbench.harness.results.leaderboard.in_domain import Drop, Reference
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.stats.estimates import Spread

MEANINGS = (
    "Harder: how much worse the reference is than validation; below 0, the target is easier. To "
    "win back: how much worse the held-out figure is than the reference, with its 95% interval. "
    "Together they are the drop."
)


def with_reference(
    columns: Sequence[Column], keys: Sequence[Key], reference: Reference, spread: Spread
) -> tuple[list[Column], str]:
    """The held-out table with the reference as its last row, and a note. `keys` follow `Method`."""
    board, metric = reference.board, keys[0][0]
    how = Notation.of(board, metric), len(board.layout.seeds)
    found = (reference.columns.get(key) for key in keys)
    row = [Field(reference.label, muted=True)]
    row += (fields.figure(one, one.spread(spread), *how) if one else Field("") for one in found)
    note = (
        f"{reference.label} is a reference, and is not ranked: it trained on the targets' own "
        f"labels, in {FOLDS} folds."
    )
    if closed := reference.closed(metric):
        shares = [_share(closed.get(one.label)) for one in board.rows]
        columns = [*columns, Column("Gap closed", shares)]
        note += f" Gap closed: how far a row gets from {reference.baseline} to it."
    row += [Field("")] * (len(columns) - len(row))
    pairs = zip(columns, row, strict=True)
    return [column._replace(fields=[*column.fields, own]) for column, own in pairs], note


def drop_table(report: Report, board: Leaderboard) -> Iterator[Table]:
    reference, metric = report.references.get(board), board.headline
    if reference is None or not (targets := reference.targets(metric)):
        return
    parts = {name: [name] for name in targets if len(targets) <= MOST_DOMAINS}
    parts |= {"Average": targets} if targets[1:] else {}
    drops = {name: drop for name, own in parts.items() if (drop := reference.drop(metric, own))}
    notation, rows = Notation.of(board, metric), list[tuple[Field, ...]]()
    for name, one in drops.items():
        figures, gap = (one.validation, one.in_domain, one.held_out), one.recoverable
        ends = "" if gap.low is None or gap.high is None else notation.interval(gap.low, gap.high)
        rows.append(
            (
                Field(name),
                Field("" if one.harder is None else notation(one.harder), one.harder),
                Field(notation(gap.mean), gap.mean, ends),
                *(Field("" if value is None else notation(value), value) for value in figures),
            )
        )
    headings = "Target", "Harder", "To win back", "Validation", "In-domain", "Held out"
    columns = [Column(*pair) for pair in zip(headings, zip(*rows, strict=True), strict=True)]
    notes = [MEANINGS]
    if lacking := [name for name in board.domains(metric) if name not in targets]:
        notes.append(f"No reference, as too small or not yet run: {words.some(lacking, 5)}.")
    facts = board.facts(metric)
    caption = f"{words.capitalised(words.titled('', facts).strip())}.{words.direction(facts)}"
    name = words.marked(f"The drop of {reference.baseline}, in two parts", board.rule)
    yield Table("in_domain", name, board, columns, caption, notes, about=reference.baseline)


def finding(reference: Reference, metric: str) -> str:
    """In a sentence or two, for the report's opening."""
    board, targets, base = reference.board, reference.targets(metric), reference.baseline
    if (drop := reference.drop(metric, targets)) is None:
        return ""
    facts, notation = board.facts(metric), Notation.of(board, metric)
    where = f" on {words.some(targets, 3)}" * (len(targets) < len(board.domains(metric)))
    if drop.recoverable.n < len(board.main_column(metric)[base].values):
        where += f" over {words.count(drop.recoverable.n, 'seed')}"
    whose = "targets'" if targets[1:] else "target's"
    said = (
        f"With the {whose} own labels, {base} averages {notation.figure(drop.in_domain, facts)}"
        f"{where}, against {notation.figure(drop.held_out, facts)} without."
    )
    return f"{said} {_parts(drop, reference, metric)}"


def _parts(drop: Drop, reference: Reference, metric: str) -> str:
    facts, notation = reference.board.facts(metric), Notation.of(reference.board, metric)
    gap, harder = drop.recoverable, drop.harder
    if not drop.is_clear:
        if round(gap.mean, notation.decimals) > 0:
            return "That gain may be luck, so nothing is shown to be there to win back."
        return "So nothing is shown to be there to win back, though more labels might show some."
    size = notation.gap(gap.mean, facts) + f" of {facts.title}" * (not facts.unit)
    said = f"So {size} could be won back"
    if harder is not None and round(harder, notation.decimals) > 0:
        said += f". The other {notation(harder)} of its drop from validation is harder data"
    elif harder is not None:
        said += ", and the held-out data is no harder than the sources"
    closed, column = reference.closed(metric), reference.board.main_column(metric)
    verdicts = {label: own.verdict for label in closed if (own := column[label].difference)}
    if better := [label for label in verdicts if verdicts[label] == "better" and closed[label] > 0]:
        best = max(better, key=closed.__getitem__)
        said += f". {best} closes {_share(closed[best]).text} of that gap"
    return f"{said}."


def _share(share: float | None) -> Field:
    if share is None:
        return Field("")
    return Field("none" if share < 0.005 else "all" if share >= 1 else f"{share:.0%}", share)
