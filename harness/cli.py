"""The command line: it parses, calls the Python API and prints."""

import gc
import io
import json
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dgbench import harness
from dgbench.harness.commands.exits import exits_refused
from dgbench.harness.commands.output_files import (
    figure_paths,
    refuse_overwriting,
    report_format,
    table_encoder,
    write_output,
)
from dgbench.harness.console import printing
from dgbench.harness.console.heartbeat import announced, heartbeat
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Rule
from dgbench.harness.reporting.escaping import printable
from dgbench.harness.reporting.formats import AnyFormat
from dgbench.harness.training.allocator import keep_freed_memory

if TYPE_CHECKING:
    from dgbench.harness.data.check.report import DataReport

SOME_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
OUTPUT = ("-o", "--out", "--output")

app = typer.Typer(
    help="Which training method holds up on a domain it has never seen?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data = typer.Typer(help="Check, download or look into a study's data.", no_args_is_help=True)
app.add_typer(data, name="data")

Config = Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped study.")]
Folder = Annotated[str, typer.Argument(help="A results folder, or s3://bucket/prefix.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key. The value is YAML."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file to import first."),
]
TableOutput = Annotated[
    Path | None, typer.Option(*OUTPUT, help="Write .csv, .tsv, .json, .jsonl or .parquet.")
]
Everything = Annotated[bool, typer.Option("--all", help="Print more than a screen holds.")]


@app.command()
@exits_refused()
def init(
    paths: Annotated[
        list[Path], typer.Argument(help="A folder of images, a table, or a table for each domain.")
    ],
    label: Annotated[str, typer.Option(help="A table's column of labels.")] = "label",
    domain: Annotated[str, typer.Option(help="A table's column of domains.")] = "domain",
    output: Annotated[Path, typer.Option(*OUTPUT, help="The file to write.")] = Path("study.yaml"),
) -> None:
    """Look at your data, and write a study for it."""
    _collect_rarely()
    with heartbeat():
        written = harness.init(*paths, label=label, domain=domain, out=output)
    print(printable(f"Wrote {written}. Read it, then: dgbench run {shlex.quote(str(written))}"))


@app.command()
def schema(
    output: Annotated[Path | None, typer.Option(*OUTPUT, help="Write a file.")] = None,
    plugins: Plugins = None,
) -> None:
    """Print the JSON Schema of a study, for an editor."""
    write_output(json.dumps(harness.study_schema(plugins=plugins or ()), indent=1), output)


@app.command()
def run(
    configs: Annotated[
        list[str], typer.Argument(help="YAML files, names of shipped studies, or a results folder.")
    ],
    out: Annotated[
        str | None, typer.Option(help="A folder or s3://bucket/prefix. Default: results/<study>.")
    ] = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and stop.")] = False,
    address: Annotated[str | None, typer.Option(help="Join the Ray cluster at HOST:PORT.")] = None,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="Run trials one by one, without Ray.")
    ] = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Trust the plugins that a results folder names.")
    ] = False,
) -> None:
    """Run the trials that a study still lacks, and say which row to use."""
    # A scheduler's SIGTERM gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if in_process:
        keep_freed_memory()
    else:
        _collect_rarely()
    with heartbeat():
        with announced("Loading PyTorch"):
            run_studies = harness.run
        result = run_studies(
            *configs,
            out=out,
            overrides=overrides or (),
            dry_run=dry_run,
            address=address,
            in_process=in_process,
            progress=True,
            trust_code=trust_code,
        )
    print(result.text(**printing.screen()).rstrip("\n"))
    if result.html:
        print(f"\nReport: {printable(str(result.html))}")
    if result.failed:
        printing.say(
            f"{result.failed} failed. See `dgbench status`; running the study again retries them."
        )
        raise typer.Exit(SOME_FAILED)


@app.command()
def status(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="List every trial.")] = False,
) -> None:
    """Show a run's progress, its time left, its failures by cause and the leaders so far."""
    gc.set_threshold(100_000)  # as in `report`
    from dgbench.harness.console.status import as_data, print_status

    found = harness.status(folder)
    if as_json:
        print(json.dumps(as_data(found), indent=1))
    else:
        print_status(found, folder)


@app.command()
@exits_refused()
def report(
    folders: Annotated[list[str], typer.Argument(help="Results folders, or DomainBed sweeps.")],
    format: Annotated[
        AnyFormat | None, typer.Option(help="Default: by the suffix of -o, or else terminal.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(*OUTPUT, help="Write a file, or a folder of figures.")
    ] = None,
    select: Annotated[Rule, typer.Option(help="The selection rule.")] = "source-val",
    baseline: Annotated[
        str | None, typer.Option(help="The label to test others against. Default: ERM's row.")
    ] = None,
    spread: Annotated[Literal["std", "sem", "ci"], typer.Option(help="What ± shows.")] = "std",
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="NAME", help="Report this metric. Default: the study's."),
    ] = None,
    plugins: Plugins = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="A row for each value. Two give a two-factor table."),
    ] = None,
    rows: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="LABEL", help="Show only these rows, in this order."),
    ] = None,
    datasets: Annotated[
        list[str] | None,
        typer.Option("--dataset", metavar="LABEL", help="Show only these datasets, in this order."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="Call a row the same as the baseline within this."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only the table with this in its title.")
    ] = None,
    figure: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only this figure, as PDF or SVG.")
    ] = None,
) -> None:
    """Print the leaderboard of finished or unfinished studies, or write its figures."""
    gc.set_threshold(100_000)  # or an eighth of a large report's time goes on finding no garbage
    format = format or report_format(output)
    options: dict[str, Any] = {"select": select, "baseline": baseline, "by": by, "margin": margin}
    options |= {"metrics": metrics, "plugins": plugins, "rows": rows, "datasets": datasets}
    if format == "pdf" or format == "svg":
        if table is not None:
            raise InputError(f"--table: {format} is for figures. For a table, give -o FILE.tex.")
        if output is None:
            raise InputError(f"--format {format}: say where with -o FOLDER or -o FILE.{format}.")
        files = harness.figures(*folders, format=format, figure=figure, **options)
        paths = figure_paths(list(files), format, output)
        for path, content in zip(paths, files.values(), strict=True):
            write_output(content, path)
            print(printable(str(path)))
    elif figure is not None:
        raise InputError("--figure: give -o FILE.pdf or -o FILE.svg.")
    else:
        options |= {} if output else printing.screen()
        text = harness.render(*folders, format=format, spread=spread, table=table, **options)
        write_output(text, output)


@app.command("list")
def list_available(kind: Literal["methods", "datasets", "backbones", "metrics", "configs"]) -> None:
    """List what a study can name."""
    rows = harness.list_available(kind)
    descriptions = rows.pop("description")
    padded = [rows[name].str.ljust(rows[name].str.len().max()) for name in rows]
    for cells in zip(*padded, descriptions, strict=True):
        print(printable("  ".join(cells)))


@data.command()
@exits_refused()
def check(config: Config, overrides: Overrides = None, everything: Everything = False) -> None:
    """Count the examples per domain and class, and list the problems."""
    with heartbeat():
        reports = harness.check_data(config, overrides=overrides or ())
    _print_data(reports, everything)


@data.command()
@exits_refused()
def prepare(config: Config, overrides: Overrides = None, everything: Everything = False) -> None:
    """Download what is absent, decode the images, and compute frozen features."""
    with heartbeat():
        reports = harness.prepare_data(config, overrides=overrides or (), progress=True)
    _print_data(reports, everything)


@data.command()
@exits_refused()
def shift(
    config: Config,
    overrides: Overrides = None,
    format: Annotated[
        Literal["terminal", "json"], typer.Option(help="JSON lists every difference.")
    ] = "terminal",
) -> None:
    """Say how the domains differ, without training."""
    from dgbench.harness.commands.shift import shifts_as

    with heartbeat():
        shifts = harness.data_shift(config, overrides=overrides or (), progress=True)
    print(shifts_as(format, shifts, **printing.screen()))


@data.command()
@exits_refused()
def splits(config: Config, output: TableOutput = None, overrides: Overrides = None) -> None:
    """List the examples that train, validate and test, for each target and seed."""
    encode = table_encoder(output)
    refuse_overwriting(output)
    with heartbeat():
        table = encode(harness.data_splits(config, overrides=overrides or ()))
    write_output(table, output)


@app.command()
@exits_refused()
def add(
    folder: Folder,
    predictions: Annotated[
        Path, typer.Argument(help="A table of example, target, seed, prediction and any p(CLASS).")
    ],
    label: Annotated[str, typer.Option(help="The row's label.")],
) -> None:
    """Add a row from the predictions of a model that was trained elsewhere."""
    with heartbeat():
        outputs = harness.add(folder, predictions, label=label)
    print(outputs.text(**printing.screen()).rstrip("\n"))
    print(f"\nReport: {printable(outputs.html)}")


@app.command()
@exits_refused()
def export(
    folder: Folder,
    output: Annotated[Path, typer.Option(*OUTPUT, help="The folder to write.")],
    method: Annotated[
        str | None, typer.Option(help="The row's label. Default: the one that is recommended.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="The held-out domain.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset's title.")] = None,
    backbone: Annotated[str | None, typer.Option(help="The backbone's title.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the first.")] = None,
    study: Annotated[str | None, typer.Option(help="The study's name.")] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train its settings again, on every domain.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Write the model that source validation chose."""
    with heartbeat():
        harness.export(
            folder,
            method=method,
            out=output,
            target=target,
            dataset=dataset,
            backbone=backbone,
            seed=seed,
            study=study,
            refit=refit,
            plugins=plugins or (),
            progress=True,
        )
    print(printable(str(output)))


@app.command()
@exits_refused()
def predict(
    folder: Annotated[Path, typer.Argument(help="An exported model.")],
    inputs: Annotated[
        str, typer.Argument(help="A folder of images, an image, a table, or - for standard input.")
    ],
    output: TableOutput = None,
    id_column: Annotated[str | None, typer.Option(help="A column to carry through.")] = None,
    plugins: Plugins = None,
) -> None:
    """Label new inputs, as CSV."""
    encode = table_encoder(output)
    refuse_overwriting(output)  # before the work, which may be long
    with heartbeat(inputs != "-"):  # which may be typed
        labelled = harness.predict(folder, inputs, id_column=id_column, plugins=plugins or ())
    write_output(encode(labelled), output)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII terminal shows é as \xe9
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with printing.warnings_shown():
            app()
    except InputError as error:
        printing.say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        printing.say(f"Error: {error}")
        printing.say("Finished trials are unharmed. Put this right, then run again.")
        sys.exit(SOME_FAILED)
    except SystemExit as end:
        if end.code == INTERRUPTED:
            printing.say("Interrupted. The same command carries on from here.")
        raise


def _collect_rarely() -> None:
    """Full collections take a fifth of the imports' time. Only trials leave much for them."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)


def _print_data(reports: dict[str, "DataReport"], everything: bool) -> None:
    for title, found in reports.items():
        printing.print_data(title, found, everything)
    if any(found.errors for found in reports.values()):
        raise typer.Exit(BAD_INPUT)
