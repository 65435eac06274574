"""What stored predictions add to a trial of `rotated_mnist_cpu`.

    python benchmarks/storing_predictions.py

It runs the study's cheapest trial, ERM's, and times within it all the work that predictions need:
turning outputs into probabilities, scoring them, and encoding and writing the file. That is an
upper bound, since accuracy would have to be scored in any case.
"""

import functools
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from measuring import announce, options, scratch, show, stored_records

from dgbench.harness import run
from dgbench.harness.results.store import Store, artifact_file
from dgbench.harness.training import evaluation
from dgbench.harness.training.evaluation import Evaluator
from dgbench.harness.training.outputs import ScoredExamples

TARGET = 5  # percent
spent: list[float] = []


def timed(owner: object, name: str) -> Any:
    work: Callable[..., object] = getattr(owner, name)

    @functools.wraps(work)
    def noting(*arguments: object) -> object:
        began = time.perf_counter()
        result = work(*arguments)
        spent.append(time.perf_counter() - began)
        return result

    return patch.object(owner, name, noting)


def main() -> None:
    options(__doc__).parse_args()
    announce("One trial of ERM in rotated_mnist_cpu")
    with (
        scratch() as out,
        timed(ScoredExamples, "predictions"),
        timed(Evaluator, "note"),
        timed(Evaluator, "to_store"),
        timed(evaluation, "encode_predictions"),
        timed(Store, "write_artifact"),
    ):
        run("rotated_mnist_cpu", out=out, overrides=["methods=[erm]", "seeds=1"], in_process=True)
        (record,) = stored_records(out)
        size = (out / artifact_file(record.spec, "predictions")).stat().st_size
    show("the trial", [record.cost.seconds], "s")
    show("its file of predictions", [size / 1e6], "MB")
    show("added", [100 * sum(spent) / (record.cost.seconds - sum(spent))], "%", at_most=TARGET)


if __name__ == "__main__":
    main()
