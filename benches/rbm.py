"""The restricted Boltzmann machine workload."""

from functools import partial
from pathlib import Path

import numpy as np

from benches import datasets
from benches.libraries import Model, create_estimator
from benches.workload import Job, Workload, bind_libraries


def _prepare_rbm(library: str, seed: int, directory: Path) -> Job:
    from sklearn.neural_network import BernoulliRBM

    X, X_test = (
        (datasets.load_fashion(split)[0] > 0.5).astype(np.float32) for split in ("train", "t10k")
    )
    model = create_estimator(
        library, "neural_network.BernoulliRBM", learning_rate=0.02, n_iter=2, random_state=seed
    )

    def compute_pseudo_likelihood(model: Model) -> float:
        """Use scikit-learn's estimate for the models of both libraries."""
        scorer = BernoulliRBM(random_state=0)
        for name in ("components_", "intercept_hidden_", "intercept_visible_"):
            setattr(scorer, name, getattr(model, name))
        return float(scorer.score_samples(np.tile(X_test, (5, 1))).mean())

    return Job(partial(model.fit, X[:30_000]), compute_pseudo_likelihood)


WORKLOADS = {
    "rbm": Workload(
        "half of fashion, 256 hidden, batch 10, 2 epochs",
        target_speedup=1,
        metric="pseudo-likelihood",
        clfast=partial(_prepare_rbm, "clfast"),
        baselines=bind_libraries(_prepare_rbm, "scikit-learn"),
    ),
}
