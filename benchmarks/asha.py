"""What ASHA saves in compute, and what it costs in held-out accuracy.

    python benchmarks/asha.py

ERM with small_cnn on rotated digits searches its default spaces at random, anew for each seed,
once with no scheduler and once with ASHA. Both arms draw the same candidates and choose by source
validation. They run in process, so only the seconds depend on the machine.
"""

import statistics
import time
from dataclasses import dataclass
from typing import Any

from measuring import announce, options, ratios, scratch, show, stored_records
from scipy import stats

from dgbench.harness import run


@dataclass(frozen=True)
class Search:
    accuracy: float  # on the held-out domains
    examples: int
    cpu_seconds: float
    stopped: int


def search(study: dict[str, Any], seed: int, samples: int, scheduler: str) -> Search:
    with scratch() as out:
        began = time.process_time()
        searched = {
            **study,
            "seeds": [seed],
            "search": {"samples": samples, "scheduler": scheduler},
        }
        table = run(searched, out=out, in_process=True).table
        cpu_seconds, records = time.process_time() - began, stored_records(out)
    return Search(
        table.query("metric == 'accuracy' and domain == 'average'")["mean"].item(),
        sum(record.cost.examples_seen for record in records),
        cpu_seconds,
        sum(record.state == "stopped" for record in records),
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, default=6, help="searches in each arm; at least 2")
    parser.add_argument("--samples", type=int, default=16, help="trials in each search")
    parser.add_argument("--objects", type=int, default=320, help="images in each source domain")
    parser.add_argument("--epochs", type=int, default=9, help="of a trial that is not stopped")
    args = parser.parse_args()
    study = {
        "datasets": [{"name": "rotated_digits", "objects": args.objects}],
        "backbones": ["small_cnn"],
        "methods": ["erm"],
        "train": {"epochs": args.epochs, "batch_size": 32},
        "stable_features": False,
    }
    announce(f"{args.seeds} searches of {args.samples} trials, without and with ASHA")
    search({**study, "train": {"steps": 1}}, 0, 1, "none")  # imports are charged to neither arm

    pairs = []
    for seed in range(args.seeds):
        whole, asha = (search(study, seed, args.samples, name) for name in ("none", "asha"))
        pairs.append((whole, asha))
        print(
            f"  seed {seed}: accuracy {whole.accuracy:.2f} and {asha.accuracy:.2f}, "
            f"examples {whole.examples:,} and {asha.examples:,}, "
            f"CPU seconds {whole.cpu_seconds:.1f} and {asha.cpu_seconds:.1f}, "
            f"{asha.stopped} stopped",
            flush=True,
        )

    for cost in ("examples", "cpu_seconds"):
        without, with_asha = (
            [getattr(arm, cost) for arm in arms] for arms in zip(*pairs, strict=True)
        )
        saved = [100 * (1 - share) for share in ratios(with_asha, without)]
        show(f"{cost.replace('cpu_', 'CPU ')} saved", saved, "%")
    without, with_asha = ([arm.accuracy for arm in arms] for arms in zip(*pairs, strict=True))
    lost = [a - b for a, b in zip(without, with_asha, strict=True)]
    margin = stats.t.ppf(0.975, len(lost) - 1) * stats.sem(lost)
    print(
        f"  mean held-out accuracy {statistics.fmean(without):.2f} without and "
        f"{statistics.fmean(with_asha):.2f} with ASHA: {statistics.fmean(lost):.2f} points lost "
        f"(± {margin:.2f}, the paired 95% interval)"
    )


if __name__ == "__main__":
    main()
