"""`dgbench data check` and `dgbench data prepare`."""

from collections.abc import Iterable

from dgbench.harness.commands.frozen_features import extract_features
from dgbench.harness.config.document import Config
from dgbench.harness.config.reading import read_study
from dgbench.harness.console.heartbeat import heartbeat
from dgbench.harness.core.errors import InputError
from dgbench.harness.data.check.report import DataReport
from dgbench.harness.data.loading import forget_examples
from dgbench.harness.planning.backbones import text_warnings
from dgbench.harness.planning.hardware import this_machine
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.preflight import distinct_setups, try_backbone
from dgbench.harness.planning.scenarios import examine, load_scenarios


def check_data(config: Config, *, overrides: Iterable[str] = ()) -> dict[str, DataReport]:
    """Counts, warnings and errors for each of a study's datasets, by title.

    It downloads no data and no weights.
    """
    study = read_study(config, overrides)
    forget_examples()
    reports = {}
    for entry, dataset in zip(study.config.datasets, study.datasets, strict=True):
        reports[entry.title], scenarios = examine(entry, dataset, study.config.seeds[0])
        reports[entry.title].warnings += text_warnings(study, scenarios)
    return reports


def prepare_data(
    config: Config, *, overrides: Iterable[str] = (), progress: bool = False
) -> dict[str, DataReport]:
    """Download a study's absent data and weights, cache its images and features, and check them."""
    study = read_study(config, overrides)
    forget_examples()
    with heartbeat(progress):
        plan = make_plan(study, load_scenarios(study)[0], this_machine())
        jobs = [cell.job(draw.trial) for cell in plan.cells for draw in cell.indexed]
        stages = [stage for job in jobs for stage in job.spec.chain()[1:]]
        for spec in distinct_setups([*(job.spec for job in jobs), *stages]):
            try:
                try_backbone(spec)
            except InputError as error:
                raise InputError(f"The data is ready, but a backbone is not. {error}") from error
        extract_features(jobs, progress)
        return check_data(config, overrides=overrides)
