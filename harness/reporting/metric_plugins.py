"""Loading the code of a metric that a report is asked for."""

from collections.abc import Sequence
from pathlib import Path

from dgbench.harness.plugins.loader import load_named, own_plugins
from dgbench.harness.results.metrics import is_registered
from dgbench.harness.results.sources.folders import Results


def load_metrics(names: Sequence[str], files: Sequence[str | Path], results: Results) -> None:
    """Load the files. For a metric that is still unknown, turn to the studies' own plugins."""
    load_named(files)
    if not all(map(is_registered, names)):
        for plugin in own_plugins(results.studies):
            has_metrics = any(b"register_metric" in source for source in plugin.files.values())
            if has_metrics and not all(map(is_registered, names)):
                plugin.load()
