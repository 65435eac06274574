"""For `dgbench init`: how long to train and to search, and about how long that takes."""

import math
from dataclasses import dataclass

from dgbench.harness.starter.backbones import Choice

SAMPLES = 4  # candidates of a search
FIRST_SEEDS, MOST_SEEDS = 3, 8
PATIENCE = 3600  # seconds of one core, beyond which a first study does not search
DOMAINS_AT_ONCE = 8
LARGE = 100_000  # examples
FLOPS = 3e10  # of one core


@dataclass(frozen=True)
class Budget:
    examples: int
    outputs: int  # classes, or 1
    targets: int  # that are held out in turn
    sources: int  # the fewest that a trial has
    networks: int  # rows that take steps
    backbone: Choice

    @property
    def width(self) -> int:
        return 128 if self.backbone.name == "mlp" and self.examples < LARGE else 256

    @property
    def steps(self) -> int:
        """More data needs fewer passes: about 30 over 1,000 examples, and 2 over a million."""
        return min(max(100 * round(math.sqrt(self.examples) / 25), 200), 10_000)

    @property
    def batch_size(self) -> int:
        """Of each domain, and no fewer than a penalty on its covariance needs."""
        whole = 128 if self.examples < LARGE else 512
        return whole // min(self.sources, DOMAINS_AT_ONCE)

    @property
    def samples(self) -> int:
        return SAMPLES if self._training(FIRST_SEEDS, SAMPLES) < PATIENCE else 1

    def seconds(self, seeds: int) -> float:
        """Of one core, to within a factor of about two."""
        return self.backbone.seconds + self._training(seeds, self.samples)

    def _training(self, seeds: int, samples: int) -> float:
        features, batch = (
            self.backbone.features,
            self.batch_size * min(self.sources, DOMAINS_AT_ONCE),
        )
        forward = 2 * self.width * (features + self.width + self.outputs) / FLOPS
        network = self.steps * (2e-3 + 3 * batch * forward) + 10 * self.examples * (2e-6 + forward)
        fit = 0.2 + self.examples * self.outputs * (1e-5 + 2e-7 * min(features, 1000))
        searched = seeds + samples * (samples > 1)
        is_table = self.backbone.name == "mlp"
        return self.targets * (searched * (self.networks * network + is_table * fit) + seeds * fit)


def in_words(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    rounded = round(minutes, 1 - len(str(minutes)) + (minutes < 20))
    return (
        f"{rounded} minute{'s' * (rounded > 1)}"
        if minutes < 95
        else f"{round(minutes / 60):,} hours"
    )
