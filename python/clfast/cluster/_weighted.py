"""`fit_predict` and `fit_transform` of the k-means estimators, with scikit-learn's signatures."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast._utils.typing import FloatArray, MatrixLike
from clfast.cluster._base import CenterModel


class WeightedCenterModel(CenterModel):
    """Base class of clusterers whose `fit` takes `sample_weight` as its third argument."""

    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.int32]:
        """Compute the cluster centers, and return the cluster index of each sample.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(labels)s
        """
        self.fit(X, y, sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> FloatArray:
        """Compute the cluster centers, and return the distances to them.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s
        %(sample_weight)s

        Returns
        -------
        %(distances)s
        """
        self.fit(X, y, sample_weight)
        return self.transform(X)
