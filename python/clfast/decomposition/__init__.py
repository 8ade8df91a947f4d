"""Matrix decomposition: PCA, truncated SVD and independent component analysis."""

from clfast.decomposition._ica import FastICA
from clfast.decomposition._pca import PCA
from clfast.decomposition._truncated_svd import TruncatedSVD

__all__ = ["PCA", "FastICA", "TruncatedSVD"]
