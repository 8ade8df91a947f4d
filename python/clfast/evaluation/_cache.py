"""On-disk cache of the fold results of `learning_curves`."""

import json
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError

import joblib
import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast.evaluation._fold_evaluation import Experiment, Fold, FoldResult


class CachedExperiment:
    """Memoizes `Experiment.evaluate_fold` in a JSON Lines file, named by the experiment's hash."""

    def __init__(self, experiment: Experiment, directory: Path) -> None:
        try:
            digest = joblib.hash((_core.VERSION, experiment))
        except PicklingError:
            raise ValueError(
                f"cache is {str(directory)!r}, which requires methods and metric to be picklable; "
                "replace each lambda by a module-level function"
            ) from None
        directory.mkdir(parents=True, exist_ok=True)
        self._experiment = experiment
        self._path = directory / f"{digest}.jsonl"
        #: Each score and its indices, where an integer `n` abbreviates `range(n)`.
        self._entries: dict[str, tuple[float, int | list[int]]] = {}
        if self._path.exists():
            for line in self._path.read_bytes().splitlines():
                # An interrupted process may have written an incomplete line.
                with suppress(ValueError):
                    self._entries.update(json.loads(line))

    def evaluate_fold(
        self, fold: Fold, labelled_indices: NDArray[np.intp], next_size: int, n_jobs: int
    ) -> FoldResult:
        # The result does not depend on `n_jobs`.
        key = joblib.hash((fold, labelled_indices, next_size))
        if key in self._entries:
            score, stored_indices = self._entries[key]
            if isinstance(stored_indices, int):
                return FoldResult(score, np.arange(stored_indices))
            return FoldResult(score, np.array(stored_indices, np.intp))
        result = self._experiment.evaluate_fold(fold, labelled_indices, next_size, n_jobs)
        indices = result.next_labelled_indices
        is_range = np.array_equal(indices, np.arange(len(indices)))
        line = json.dumps({key: [result.score, len(indices) if is_range else indices.tolist()]})
        with self._path.open("ab", buffering=0) as file:
            file.write(f"\n{line}".encode())
        return result
