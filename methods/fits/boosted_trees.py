"""Gradient-boosted trees by LightGBM (Ke et al., 2017), fitted on the sources pooled."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.harness.core import Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape
from dgbench.methods.fits.baselines import design_matrix

if TYPE_CHECKING:
    import lightgbm


class Trees(nn.Module):
    """Maps rows to logits, or to one number. Its state is LightGBM's model text, as bytes."""

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.n_outputs = n_outputs
        self.text = ""
        self.booster: lightgbm.Booster | None = None

    def read(self, text: str) -> None:
        import lightgbm

        self.text = text
        self.booster = lightgbm.Booster(model_str=text) if text else None

    def get_extra_state(self) -> Tensor:
        return torch.tensor(np.frombuffer(self.text.encode(), np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        self.read(state.cpu().numpy().tobytes().decode())

    def forward(self, x: Tensor) -> Tensor:
        outputs = np.zeros((len(x), self.n_outputs), np.float32)
        if self.booster is not None and len(x):
            rows, threads = x.detach().cpu().numpy(), torch.get_num_threads()
            scores = self.booster.predict(rows, raw_score=True, num_threads=threads)
            # Of two classes, only the second has a score.
            width = self.booster.num_model_per_iteration()
            outputs[:, -width:] = np.asarray(scores).reshape(len(x), width)
        return torch.from_numpy(outputs).to(x.device)


@register_method("boosted_trees")
class BoostedTrees(Method):
    """Gradient-boosted trees on a table's columns as they are, or on frozen features."""

    class Settings(Method.Settings):
        rounds: int = setting(1000, ge=1)
        patience: int = setting(20, ge=0)  # rounds without a better validation loss; 0 never stops
        shrinkage: float = setting(0.1, gt=0, le=1, search={"loguniform": [0.02, 0.3]})
        leaves: int = setting(31, ge=2, le=131_072, search={"choice": [4, 8, 16, 31, 63, 127]})
        leaf_size: int = setting(20, ge=1, search={"choice": [5, 10, 20, 50, 100]})
        column_share: float = setting(1.0, gt=0, le=1, search={"uniform": [0.5, 1]})
        penalty: float = setting(0.0, ge=0, search={"loguniform": [0.01, 100]})

    settings: Settings
    takes_steps = False
    raw_rows = "float64"  # float32 cannot tell the times of one minute apart
    version = 3
    needs = Needs(inputs=("rows",), tasks=("classification", "regression"))

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        return Network(Trees(shape.n_outputs), nn.Identity(), shape.n_outputs)

    def after_training(self) -> None:
        import lightgbm

        settings = self.settings
        watched = [self._examples("validation")] if settings.patience else []
        booster = lightgbm.train(
            self._parameters_of_fit(), self._examples("train"), settings.rounds, watched
        )
        if settings.patience and booster.best_iteration == settings.rounds:
            self.notes.append("The trees were still improving at their last round. Raise `rounds`.")
        assert isinstance(self.network.features, Trees)
        self.network.features.read(booster.model_to_string())  # up to the best round

    def _examples(self, split: Literal["train", "validation"]) -> "lightgbm.Dataset":
        import lightgbm

        x = design_matrix(self.task.embed(nn.Identity(), split))
        y = self.task.labels(split).numpy()
        known = slice(None) if self.task.regression else y >= 0
        categories = np.flatnonzero(self.task.categorical).tolist()
        return lightgbm.Dataset(x[known], y[known], categorical_feature=categories)

    def _parameters_of_fit(self) -> dict[str, Any]:
        task, settings = self.task, self.settings
        objective: dict[str, Any] = {"objective": "regression" if task.regression else "binary"}
        if task.n_classes > 2:
            objective = {"objective": "multiclass", "num_class": task.n_classes}
        return objective | {
            "early_stopping_round": settings.patience,
            "learning_rate": settings.shrinkage,
            "num_leaves": settings.leaves,
            "min_data_in_leaf": settings.leaf_size,
            "min_data_per_group": settings.leaf_size,  # at its 100, small tables lose categories
            "feature_fraction": settings.column_share,
            "lambda_l2": settings.penalty,
            "seed": task.seed % 2**31,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,  # or else a race between two layouts chooses one
            "verbosity": -1,
        }
