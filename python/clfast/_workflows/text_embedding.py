"""TF-IDF and latent semantic analysis (LSA) of texts for clustering, and each cluster's terms."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.typing import (
    ArrowStrings,
    BoolArray,
    CsrMatrix,
    Float64Array,
    FloatArray,
    IndexArray,
)
from clfast.cluster._distortion import normalize_rows
from clfast.decomposition import PCA, TruncatedSVD
from clfast.text import CountVectorizer, TfidfVectorizer
from clfast.text._cleaning import TextCleaner
from clfast.text._duplicates import find_duplicates
from clfast.text._validation import to_corpus

#: Up to this many texts, LSA retains nearly every direction, and a text may be a cluster by itself.
_MAX_SMALL_CORPUS_TEXTS = 100
#: With no more distinct texts than this, or than clusters, duplicates stay separate points.
_MIN_DISTINCT_TEXTS = 10
#: A term in a larger fraction of the texts would connect all clusters.
_MAX_DOCUMENT_FREQUENCY = 0.6
#: The approximate number of texts from which the surface forms of the terms are taken.
_N_SURFACE_FORM_TEXTS = 5000


@dataclass(frozen=True)
class TextEmbedding:
    """Unit vectors from LSA, on which k-means has fewer poor local optima than on TF-IDF."""

    #: The index of each point's text. Duplicates and texts without a shared term have no point.
    text_indices: list[int]
    #: For each text, the index of its point or of its near-duplicate's, or -1.
    point_indices: NDArray[np.intp]
    points: FloatArray
    #: A row for each point, and a column for each of `terms`.
    tfidf: CsrMatrix
    terms: NDArray[np.object_]
    cleaner: TextCleaner
    vectorizer: TfidfVectorizer
    #: The columns of `vectorizer` that are in `terms`.
    term_mask: BoolArray
    lsa: TruncatedSVD

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        n_clusters: int,
        *,
        constrained: Collection[int] = (),
        verbose: bool = False,
    ) -> TextEmbedding:
        """Some text must have a word. Those at `constrained` are not merged with duplicates."""
        groups = find_duplicates(to_corpus(texts), _core.CallContext()).near
        groups[list(constrained)] = list(constrained)
        n_with_words = sum(has_words(texts[index]) for index in np.unique(groups))
        if n_with_words <= max(n_clusters, _MIN_DISTINCT_TEXTS):
            groups = np.arange(len(groups))
        distinct_indices = np.unique(groups)
        distinct_texts = [texts[index] for index in distinct_indices]
        cleaner = TextCleaner(distinct_texts)
        # Texts would otherwise be grouped by whether their writers use accents.
        vectorizer = TfidfVectorizer(
            strip_accents="unicode", sublinear_tf=True, dtype=np.float32, verbose=verbose
        )
        tfidf = vectorizer.fit_transform(cleaner.clean(distinct_texts))
        vectorizer.verbose = 0
        term_mask = _select_terms(tfidf, n_clusters, len(texts) <= _MAX_SMALL_CORPUS_TEXTS)
        nonzero_rows = np.flatnonzero(tfidf @ term_mask)
        tfidf = tfidf[nonzero_rows][:, term_mask]
        n_dimensions = min(int(np.clip(5 * n_clusters, 50, 300)), *tfidf.shape)
        lsa = TruncatedSVD(n_dimensions, verbose=verbose)
        point_indices = np.full(len(groups), -1)
        point_indices[distinct_indices[nonzero_rows]] = np.arange(len(nonzero_rows))
        return cls(
            text_indices=distinct_indices[nonzero_rows].tolist(),
            point_indices=point_indices[groups],
            points=normalize_rows(lsa.fit_transform(tfidf)),
            tfidf=tfidf,
            terms=_find_surface_forms(vectorizer, distinct_texts)[term_mask],
            cleaner=cleaner,
            vectorizer=vectorizer,
            term_mask=term_mask,
            lsa=lsa,
        )

    def transform(self, texts: ArrowStrings) -> tuple[NDArray[np.intp], FloatArray]:
        """Return the indices of the new texts that contain any of `terms`, and their points."""
        tfidf = self.vectorizer.transform(self.cleaner.clean(texts))[:, self.term_mask]
        indices = np.flatnonzero(np.diff(tfidf.indptr))
        if not len(indices):
            return indices, self.points[:0]
        return indices, normalize_rows(self.lsa.transform(tfidf[indices]))

    def find_top_terms(self, labels: IndexArray, n_clusters: int, n_terms: int) -> list[list[str]]:
        """Return each cluster's terms by how far their mean weight exceeds twice that elsewhere."""
        n_points = len(labels)
        membership = sp.csr_array(
            (np.ones(n_points), (labels, np.arange(n_points))), (n_clusters, n_points)
        )
        sums = sp.csr_array(membership @ self.tfidf)
        totals: Float64Array = sums.sum(axis=0)
        top_terms = []
        for cluster, size in enumerate(np.bincount(labels, minlength=n_clusters).tolist()):
            row = sums[[cluster]]
            outside_means = (totals[row.indices] - row.data) / max(n_points - size, 1)
            scores = row.data / max(size, 1) - 2 * outside_means
            order = np.lexsort((row.indices, -scores))[:n_terms]
            top_terms.append(self.terms[row.indices[order[scores[order] > 0]]].tolist())
        return top_terms

    def project_to_plane(self, centers: FloatArray) -> FloatArray:
        """Return two coordinates for each point, in the plane where `centers` vary most."""
        basis_points = centers if len(centers) > 2 else self.points
        coordinates = PCA(min(2, *basis_points.shape)).fit(basis_points).transform(self.points)
        return np.pad(coordinates, [(0, 0), (0, 2 - coordinates.shape[1])])


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _select_terms(tfidf: CsrMatrix, n_clusters: int, is_small_corpus: bool) -> BoolArray:
    """Return a mask of the terms that are in several texts, but not in most."""
    frequencies = np.bincount(tfidf.indices)
    is_repeated = frequencies > 1
    is_eligible = is_repeated | is_small_corpus | (is_repeated.sum() < n_clusters)
    mask = is_eligible & (frequencies <= max(tfidf.shape[0] * _MAX_DOCUMENT_FREQUENCY, 2))
    # Frequent terms are retained if a text has no other term.
    mask[tfidf[tfidf @ mask == 0].indices] = True
    return mask & is_eligible


def _find_surface_forms(vectorizer: TfidfVectorizer, texts: list[str]) -> NDArray[np.object_]:
    """Return the terms of `vectorizer`, each with its most frequent accents."""
    terms = vectorizer.get_feature_names_out()
    # One added term keeps the vocabulary of the sample from being empty.
    sample = [*texts[:: 1 + len(texts) // _N_SURFACE_FORM_TEXTS], terms[0]]
    if all(map(str.isascii, sample)):
        return terms
    counter = CountVectorizer()
    frequencies = np.bincount(counter.fit_transform(sample).indices)
    forms = counter.get_feature_names_out()[np.argsort(frequencies, kind="stable")].tolist()
    form_by_term = dict(zip(vectorizer._resolve_analysis().normalize(forms), forms, strict=True))
    return np.array([form_by_term.get(term, term) for term in terms], object)
