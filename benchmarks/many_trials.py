"""A search of 2,000 tiny trials through Ray Tune beside one of 200: driver memory, and time.

    python benchmarks/many_trials.py

Each study has a fresh driver. Growth is the difference of their peak memory, the final report
included, over the difference in trials. The time leaves out the first 20 trials, as start-up.
The small study lasts a few seconds, so one round alone is noisy.
"""

import resource
from functools import partial

from measuring import (
    announce,
    in_fresh_process,
    interleaved,
    options,
    ratios,
    run_study,
    seconds_for_last,
    show,
)

START_UP = 20  # trials


def drive(trials: int) -> tuple[float, float]:
    """The driver's peak in bytes, and the seconds per trial."""
    study = {
        "datasets": [{"name": "slab", "examples": 16}],
        "backbones": [{"name": "mlp", "width": 4}],
        "methods": ["erm"],
        "train": {"steps": 1, "lr": {"loguniform": [0.001, 0.1]}},
        "search": {"samples": trials},
        "stable_features": False,
        "resources": {"gpus": 0},
    }
    records = run_study(study)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak, seconds_for_last(trials - START_UP, records) / (trials - START_UP)


def main() -> None:
    parser = options(__doc__, repeats=5)
    parser.add_argument("--few", type=int, default=200, help="trials in the small study")
    parser.add_argument("--many", type=int, default=2000, help="trials in the large one")
    args = parser.parse_args()
    if not START_UP < args.few < args.many:
        parser.error(f"--few must be above {START_UP}, and --many above that")

    announce(f"{args.many:,} trials of one step, beside {args.few:,}")
    sides = {f"{n:,} trials": partial(in_fresh_process, drive, n) for n in (args.few, args.many)}
    peaks, times = [], []
    for name, runs in interleaved(sides, args.repeats).items():
        peaks.append([peak for peak, _ in runs])
        times.append([each for _, each in runs])
        show(f"{name}: driver's peak", [peak / 1e6 for peak in peaks[-1]], "MB")
        show(f"{name}: time per trial", [1000 * each for each in times[-1]], "ms")
    growth = [(b - a) / (args.many - args.few) / 1000 for a, b in zip(*peaks, strict=True)]
    show("driver's growth per trial", growth, "KB", at_most=100)
    show("time per trial, many / few", ratios(times[1], times[0]), at_most=1.2)


if __name__ == "__main__":
    main()
