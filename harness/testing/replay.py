"""Trains a finished trial again, whole and with an interruption, to see whether it repeats."""

import random
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.results.store import Store
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.loop import Loop
from dgbench.harness.training.trial import new_record

INTERRUPTED_AT = 0.6  # of the budget


def check_replays(spec: TrialSpec, store: Store) -> Loop:
    """Raise `AssertionError` if a second run or a resumed one differs. Gives the finished loop."""
    name, whole = spec.method.name, _finished(_new_loop(spec, store))
    complaint = f"'{name}' would not survive a resume"
    try:
        resumed = _finished(_resumed_loop(spec, store, int(INTERRUPTED_AT * whole.task.steps)))
    except Exception as error:
        raise AssertionError(f"{complaint}: {error!r}. Make all of its state in setup.") from error

    differs = _result(resumed) != _result(whole)
    if differs and _result(_finished(_new_loop(spec, store))) != _result(whole):
        raise AssertionError(
            f"'{name}' is not repeatable: two runs with one seed differ. Draw random numbers "
            "from torch's global generator, and keep no state outside the instance."
        )
    # A counter may change nothing in so short a run, so the attributes are compared too.
    expected, found = _unsaved_state(whole), _unsaved_state(resumed)
    lost = [key for key, value in expected.items() if found.get(key, value) != value]
    if lost or differs:
        raise AssertionError(
            f"{complaint}: it ends with other {', '.join(lost) or 'weights or losses'}. Keep "
            "changing state in buffers or submodules, count steps by task.step, make optimisers "
            "with task.optimizer, and draw from torch's global generator."
        )
    return whole


def _new_loop(spec: TrialSpec, store: Store) -> Loop:
    job = Job(spec)
    return build_loop(job, new_record(job), store, RepresentationBank())


def _resumed_loop(spec: TrialSpec, store: Store, step: int) -> Loop:
    loop = _new_loop(spec, store)
    if step:
        deque(islice(loop.run(), step), maxlen=0)
        save_checkpoint(store, loop)
        loop = _new_loop(spec, store)
        restore_checkpoint(store, loop)
    return loop


def _finished(loop: Loop) -> Loop:
    deque(loop.run(), maxlen=0)
    return loop


def _result(loop: Loop) -> Any:
    prepared = loop.method.result() if loop.trial.scores_itself else {}
    return _comparable([loop.record.history.model_dump_json(), loop.method.state_dict(), prepared])


def _unsaved_state(loop: Loop) -> dict[str, Any]:
    """The attributes of the method and of its modules that no checkpoint holds, by name."""
    torchs_own, found = vars(nn.Module()), {}
    saved = {id(value) for value in (*loop.task.optimizers, loop.method.notes)}
    for path, module in loop.method.named_modules(prefix="self"):
        held = vars(module) | {k: module._buffers[k] for k in module._non_persistent_buffers_set}
        for key, value in held.items():
            if key not in torchs_own and id(value) not in saved:
                found[f"{path}.{key}"] = _comparable(value)
    return found


def _comparable(value: Any) -> Any:
    """Plain data that is equal where the values are. Kinds that it does not know are None."""
    match value:
        case torch.Tensor():
            return value.detach().double().numpy().tobytes()
        case np.ndarray() | np.generic():
            return repr(value.tolist())
        case torch.Generator():
            return _comparable(value.get_state())
        case np.random.Generator():
            return _comparable(value.bit_generator.state)
        case random.Random():
            return value.getstate()
        case torch.optim.Optimizer() | torch.optim.lr_scheduler.LRScheduler():
            return _comparable(value.state_dict())
        case Mapping():
            return _comparable(list(value.items()))
        case list() | tuple() | deque():
            return [_comparable(part) for part in value]
        case int() | float() | str():
            return repr(value)  # NaN is then equal to itself
    return None
