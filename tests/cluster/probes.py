"""A plugin whose methods stop at gates, so that a test can strike at a known step."""

import os
import resource
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch

from dgbench.harness.core import register_method, register_preparation
from dgbench.methods.erm import ERM
from dgbench.methods.matches.matchdg import MatchDG, Phase1


def arrive(gate):
    """Sign in with the process id. Returns the gate's file, which exists while it is closed."""
    folder = Path(os.environ["TEST_GATES"])
    with (folder / f"{gate}.log").open("a") as log:
        log.write(f"{os.getpid()}\n")
    return folder / gate


def wait_at(gate):
    closed = arrive(gate)
    while closed.exists():
        time.sleep(0.05)


@register_preparation("gated_phase1")
class GatedPhase1(Phase1):
    def between_epochs(self, finished):
        wait_at(f"phase1-seed{self.task.seed}-epoch{finished}")
        super().between_epochs(finished)


@register_method("gated_matchdg")
class GatedMatchDG(MatchDG):
    @classmethod
    def preparation(cls, settings):
        return replace(super().preparation(settings), name="gated_phase1")

    def between_epochs(self, finished):
        wait_at(f"phase2-seed{self.task.seed}-penalty{self.settings.penalty:g}")


@register_method("witness")
class Witness(ERM):
    """Notes where it runs."""

    def setup(self):
        node, gpus = os.environ.get("TEST_NODE"), os.environ.get("CUDA_VISIBLE_DEVICES")
        self.notes += [f"{node}:{gpus}", __file__]
        wait_at("witness")


@register_method("outgrows")
class Outgrows(ERM):
    """Its first seed needs a whole GPU."""

    def setup(self):
        import ray

        share = ray.util.get_current_placement_group().bundle_specs[0]["GPU"]
        wait_at(f"outgrows-{share:g}")
        if self.task.seed == 0 and share < 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")


@register_method("refills")
class Refills(ERM):
    """Notes the fewest page faults that filling 64 MB took, which glibc would map each time."""

    def setup(self):
        self.notes.append(str(min(self.faults_to_fill() for _ in range(10))))

    def faults_to_fill(self):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        torch.ones(2**24)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


@register_method("raises")
class Raises(ERM):
    def setup(self):
        if arrive("raises").exists():
            raise ZeroDivisionError("a bug in the method")


@register_method("dies")
class Dies(ERM):
    def setup(self):
        if arrive("dies").exists():
            os.kill(os.getpid(), signal.SIGKILL)


@register_method("exits")
class Exits(ERM):
    def setup(self):
        if arrive("exits").exists():
            sys.exit(0)


@register_method("spoils")
class Spoils(ERM):
    """As a device-side assert does, it breaks every later trial of its process."""

    def setup(self):
        def fail(*_, **__):
            raise RuntimeError("CUDA error: device-side assert triggered")

        torch.manual_seed = fail
        fail()


@register_method("hoards")
class Hoards(ERM):
    def setup(self):
        if arrive("hoards").exists():
            torch.empty(2**58)
