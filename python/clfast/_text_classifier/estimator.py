"""The semi-supervised classifier of raw texts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clfast._base import Classifier, check_is_fitted, draw_seed, rollback_on_error
from clfast._text_classifier.calibration import (
    Estimate,
    HeldOutLogits,
    calibrate_logits,
    compute_cap_smoothing,
)
from clfast._text_classifier.class_prior import ClassPriors
from clfast._text_classifier.encoder import ENCODER, FINGERPRINT_TEXT, check_fingerprint, encode
from clfast._text_classifier.explain import explain_class, explain_text
from clfast._text_classifier.feature_set import FEATURE_TYPES
from clfast._text_classifier.feature_union import fit_block
from clfast._text_classifier.fit import Ensemble, fit_ensemble
from clfast._text_classifier.inputs import DistinctSamples, mask_testable, select_distinct_samples
from clfast._text_classifier.linear_model import LinearTextModel
from clfast._text_classifier.out_of_core import Stream, StreamReader
from clfast._text_classifier.pool import PoolSettings, build_pool
from clfast._text_classifier.predictor import Predictor
from clfast._text_classifier.report import ClassEstimate, Gain, estimate_classes, estimate_gain
from clfast._text_classifier.source_model import SourceModel, generate_replay_samples
from clfast._text_classifier.training_data import Supervision, TrainingData
from clfast._utils.labels import (
    CLASS_SHARES,
    UNLABELLED,
    Labels,
    check_class_count,
    compute_class_prior,
    encode_labels,
    encode_text_labels,
)
from clfast._utils.param_validation import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    STRING,
    STRINGS,
    IntegerRange,
    OneOf,
    Rule,
)
from clfast._utils.softmax import log_softmax, smooth_probabilities, softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.string_arrays import compute_checksums
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Label,
    LabelArray,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
    StateDict,
    TextsLike,
)
from clfast.text._validation import (
    check_document_collection,
    iter_object_batches,
    iter_string_batches,
    to_corpus,
    to_text_list,
)

#: With fewer samples held out of a stream, cross-validation on its sample gives the estimate.
MIN_STREAM_TEST_SAMPLES = 100

_FEATURE_TYPE = OneOf(*FEATURE_TYPES)
_FEATURE_TYPES = Rule(
    "a tuple of those",
    lambda value: (
        STRINGS.accepts(value) and len(value) > 0 and all(map(_FEATURE_TYPE.accepts, value))
    ),
)


@dataclass(frozen=True)
class Revision:
    """A fitted model to shrink towards, and the inverse `C` of the penalty on the distance."""

    source: TextClassifier
    C: float


class TextClassifier(Classifier):
    """Classify raw texts, learning also from those without a label.

    The model is a weighted sum of supervised and semi-supervised linear models. Cross-validation on
    the labelled texts sets the weights, so unlabelled texts get weight only if they add accuracy.

    Parameters
    ----------
    features : {"words", "bigrams", "chars"} or tuple of them, default=all three
        The feature types. "words" alone is the fastest, and usually a little less accurate.
    strip_accents : {"unicode", "ascii"} or None, default="unicode"
        "unicode" drops accents in scripts whose writers often omit them. None keeps them.
    class_shares : dict or None, default=None
        The class priors, in any unit. None estimates them.
    unlabelled : "auto", label, list of labels or None, default="auto"
        Labels that mean "no label", beside None, NaN and "". With "auto" there are none, but a
        usual marker such as -1 or "NA" on most rows is an error. With None it is a class.
    encoder : str, object or None, default=None
        The name or directory of a sentence-transformers model, or any object whose `encode` turns
        a list of texts into a matrix. Models of its vectors become further components.
    calibrate : bool, default=True
        Whether to compute the estimates and scale the probabilities to `estimate_`. It changes no
        predicted label.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the samples of rows and the order of SGD.
    n_jobs : int or None, default=None
        The maximum number of threads. None uses the whole thread pool.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_shares_ : dict or None
        The class priors that the fit used. Estimated ones count duplicates once.
    majority_accuracy_ : float or None
        The accuracy of always predicting the most frequent class.
    estimate_ : (accuracy, low, high) or None
        The expected accuracy on new texts, with a 90% interval. None if too few labels could be
        held out.
    class_estimates_ : dict or None
        The expected `(precision, recall)` of each class. Both are NaN if it was not tested.
    unlabelled_gain_ : (gain, low, high) or None
        The cross-validated accuracy that the unlabelled texts add, with a 90% interval.
    component_weights_ : dict or None
        The weight of each component model. They sum to 1.
    n_duplicates_ : int or None
        The number of rows that were dropped as duplicates or near-duplicates of others.
    text_columns_ : list of str or None
        The text columns that `clfast train` read, which are the default of the other commands.
    label_column_ : str or None
        The label column that `clfast train` read.

    Examples
    --------
    >>> from clfast import TextClassifier
    >>> texts = ["the cat purrs", "a dog barks", "my kitten purrs", "the puppy barks"]
    >>> model = TextClassifier().fit(texts, ["cat", "dog", None, None])
    >>> model.predict(["it purrs"]).tolist()
    ['cat']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Classifier._parameter_rules | {
        "features": _FEATURE_TYPE | _FEATURE_TYPES,
        "strip_accents": OneOf("unicode", "ascii", None),
        "class_shares": CLASS_SHARES,
        "unlabelled": UNLABELLED,
        "encoder": NONE | ENCODER,
        "calibrate": BOOLEAN,
        "random_state": RANDOM_STATE,
    }
    class_shares_: dict[Any, float] | None
    majority_accuracy_: float | None
    estimate_: Estimate | None
    class_estimates_: dict[Any, ClassEstimate] | None
    unlabelled_gain_: Gain | None
    component_weights_: dict[str, float] | None
    n_duplicates_: int | None
    _model: LinearTextModel
    #: The weight of the uniform distribution in the probabilities, which caps the confidence.
    _smoothing: float
    _fingerprint: NDArray[np.float32] | None
    #: Checksums of the labelled texts, which a revision excludes from its test samples.
    _training_checksums: NDArray[np.uint32]
    text_columns_: list[str] | None
    label_column_: str | None

    def __init__(
        self,
        *,
        features: str | Collection[str] = ("words", "bigrams", "chars"),
        strip_accents: str | None = "unicode",
        class_shares: Mapping[Any, float] | None = None,
        unlabelled: MarkersLike = "auto",
        encoder: Any = None,
        calibrate: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.features = features
        self.strip_accents = strip_accents
        self.class_shares = class_shares
        self.unlabelled = unlabelled
        self.encoder = encoder
        self.calibrate = calibrate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: TextsLike, y: LabelsLike, chosen_by: Sequence[str | None] | None = None
    ) -> Self:
        """Learn from labelled and unlabelled texts.

        Parameters
        ----------
        X : iterable of str
            The texts.
        y : array-like of shape (n_samples,)
            The labels. None, NaN and "" mark the rows without one.
        chosen_by : array-like of shape (n_samples,) or None, default=None
            The rule by which `TextAdviser` chose each row, or None. Rows that were chosen for their
            uncertainty are not used for validation.

        Returns
        -------
        self : TextClassifier
            The fitted model.
        """
        return self._fit(*self._read_inputs(X, y), chosen_by)

    def predict(self, X: TextsLike) -> LabelArray:
        """Predict the most probable label of each text.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Elements of `classes_`.
        """
        indices = np.concatenate([logits.argmax(axis=1) for logits in self._compute_logits(X)])
        return self.classes_[indices]

    def predict_proba(self, X: TextsLike) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        probabilities = np.concatenate([softmax(logits) for logits in self._compute_logits(X)])
        return smooth_probabilities(probabilities, self._smoothing, len(self.classes_))

    def predict_log_proba(self, X: TextsLike) -> NDArray[np.float64]:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        check_is_fitted(self, "classes_")
        if self._smoothing:
            return np.log(self.predict_proba(X))
        return np.concatenate([log_softmax(logits) for logits in self._compute_logits(X)])

    def explain(
        self, text: str | None = None, *, label: Label | None = None, n_words: int = 10
    ) -> list[tuple[str, float]]:
        """List the words that are the strongest evidence for a class.

        Parameters
        ----------
        text : str or None, default=None
            The text whose words are ranked, by how much the log odds decrease without each. With
            None, the words are those that are most typical of `label`.
        label : label or None, default=None
            The class. None is the one that is predicted for `text`.
        n_words : int, default=10
            The maximum number of words.

        Returns
        -------
        words : list of (str, float)
            Words with their weights, in descending order of weight.
        """
        check_is_fitted(self, "classes_")
        (NONE | STRING).check("text", text)
        IntegerRange(1).check("n_words", n_words)
        if text is not None and label is None:
            label = self.predict([text]).tolist()[0]
        classes = self.classes_.tolist()
        Rule(f"one of the classes, such as {classes[0]!r}", classes.__contains__).check(
            "label", label
        )
        code = classes.index(label)
        model = self._model
        if text is None:
            context = self._create_context()
            return explain_class(
                model,
                lambda words: model.compute_logits(to_corpus(words), None, context),
                code,
                n_words,
            )
        return explain_text(
            model, lambda texts: np.concatenate([*self._compute_logits(texts)]), text, code, n_words
        )

    def _read_inputs(self, X: TextsLike, y: LabelsLike) -> tuple[list[str], Labels]:
        self._check_parameters()
        texts = to_text_list(X)
        return texts, encode_text_labels(y, len(texts), self.unlabelled)

    @rollback_on_error
    def _fit(
        self,
        texts: list[str],
        labels: Labels,
        chosen_by: Sequence[str | None] | None,
        *,
        revision: Revision | None = None,
        stream: Stream | None = None,
    ) -> Self:
        """Fit to `texts`, a subsample of `stream` if any. `labels` has `revision`'s classes."""
        testable_mask = mask_testable(chosen_by, len(texts))
        check_class_count(len(labels.require_two_classes().classes))
        user_priors = (
            None if self.class_shares is None else compute_class_prior(labels, self.class_shares)
        )
        source_checksums = revision.source._training_checksums if revision else None
        samples = select_distinct_samples(
            texts, labels, testable_mask, source_checksums, self._create_context()
        )
        if user_priors is not None and samples.has_duplicates_in_priors(user_priors):
            user_priors = None
        reader = StreamReader(stream, labels.classes) if stream else None
        data = self._build_training_data(samples, user_priors, revision, reader)
        ensemble = fit_ensemble(data, self._open_progress_context, self.n_jobs, stream=reader)

        self.classes_ = labels.classes
        self._model = data.build_model(ensemble.scorer)
        self._training_checksums = np.union1d(
            compute_checksums(compress(texts, labels.labelled_mask)),
            compute_checksums([]) if source_checksums is None else source_checksums,
        )
        self._set_priors(ensemble.priors.fractions)
        self._has_user_priors = user_priors is not None
        self.component_weights_ = ensemble.weights
        self.n_duplicates_ = samples.n_duplicates
        self.text_columns_ = self.label_column_ = None
        self.estimate_ = self.class_estimates_ = self.unlabelled_gain_ = None
        self._smoothing = 0.0
        if self.calibrate:
            self._calibrate(ensemble, reader)
            if self.class_estimates_ is None and not (revision or samples.are_all_repeated):
                self._smoothing = compute_cap_smoothing(len(self.classes_))
        return self

    def _build_training_data(
        self,
        samples: DistinctSamples,
        user_priors: NDArray[np.float64] | None,
        revision: Revision | None,
        reader: StreamReader | None,
    ) -> TrainingData:
        texts = samples.texts
        labels = samples.labels
        seed = draw_seed(self.random_state)
        if revision and revision.source._fingerprint is not None:
            check_fingerprint(self.encoder, revision.source._fingerprint)
        self._fingerprint = (
            None if self.encoder is None else encode(self.encoder, [FINGERPRINT_TEXT])[0]
        )
        vectors = self._encode(texts)
        source = None
        if revision:
            indices = (
                encode_labels(revision.source.classes_, None).map_to_classes(labels.classes).codes
            )
            model = revision.source._model.expand_classes(indices, len(labels.classes))
            logits = model.compute_logits(to_corpus(texts), vectors, self._create_context())
            replay = generate_replay_samples(model, texts, labels, seed, self._create_context())
            source = SourceModel(model, logits, revision.C, replay)
        requested = [self.features] if isinstance(self.features, str) else list(self.features)
        feature_types = [name for name in FEATURE_TYPES if name in requested]
        pool = build_pool(
            texts,
            vectors,
            PoolSettings(len(labels.classes), seed, feature_types, self.strip_accents),
            self._open_progress_context,
            labelled_mask=labels.labelled_mask,
            fit_features=reader.fit_block if reader else fit_block,
            n_total_texts=reader.n_labelled + reader.n_unlabelled if reader else None,
        )
        supervision = Supervision(
            labels,
            samples.groups,
            samples.testable_mask,
            user_priors=user_priors,
            source=source,
        )
        with self._open_progress_context("Reading the labelled rows") as context:
            return TrainingData(pool, supervision, context)

    def _calibrate(self, ensemble: Ensemble, reader: StreamReader | None) -> None:
        held_out = ensemble.held_out
        if held_out and ensemble.supervised_predictions is not None:
            self.unlabelled_gain_ = estimate_gain(held_out, ensemble.supervised_predictions)
        if reader and reader.has_more_labels:
            held_out = self._score_stream_test_set(reader, ensemble.priors) or held_out
        if held_out:
            scale, self._smoothing, self.estimate_ = calibrate_logits(held_out)
            self._model = self._model.scale(scale)
            self._set_class_estimates(estimate_classes(held_out))

    def _score_stream_test_set(
        self, reader: StreamReader, priors: ClassPriors
    ) -> HeldOutLogits | None:
        texts, codes = reader.read_held_out(self._create_context())
        if len(texts) < MIN_STREAM_TEST_SAMPLES:
            return None
        logits = self._model.compute_logits(
            to_corpus(texts), self._encode(texts), self._create_context()
        )
        return HeldOutLogits(logits, codes, logits[:0], priors)

    def _encode(self, texts: list[str]) -> NDArray[np.float32] | None:
        if self.encoder is None:
            return None
        return encode(self.encoder, texts, verbose=bool(self.verbose))

    def _set_priors(self, priors: NDArray[np.float64]) -> None:
        self.class_shares_ = dict(zip(self.classes_.tolist(), priors.tolist(), strict=True))
        self.majority_accuracy_ = float(priors.max())

    def _set_class_estimates(self, estimates: NDArray[np.float64]) -> None:
        rows = zip(self.classes_.tolist(), estimates.tolist(), strict=True)
        self.class_estimates_ = {label: ClassEstimate(*row) for label, row in rows}

    def _rename_classes(self, names: list[Label]) -> None:
        """Rename `classes_` to `names`, for use as a source model."""
        labels = encode_labels(names, None)
        self.classes_ = labels.classes
        self._model = self._model.expand_classes(labels.codes, len(names))

    def _compute_logits(self, X: TextsLike) -> Iterator[NDArray[np.float64]]:
        check_is_fitted(self, "classes_")
        yield np.empty((0, len(self.classes_)))
        if self._fingerprint is None:
            with self._open_progress_context("Predicting") as context:
                for texts in iter_string_batches(X):
                    yield self._model.compute_logits(texts, None, context)
            return
        check_document_collection(X)
        check_fingerprint(self.encoder, self._fingerprint)
        for batch in filter(None, iter_object_batches(X)):
            texts = to_corpus(batch)
            yield self._model.compute_logits(texts, self._encode(batch), self._create_context())

    def _get_fitted_state(self) -> StateDict:
        weights = self.component_weights_
        # A model file has no NaN, so -1 marks a class that was not tested.
        class_estimates = self.class_estimates_ and np.nan_to_num(
            [*self.class_estimates_.values()], nan=-1
        )
        return self._model.get_state() | {
            "tokenizer": max(p.feature_set.analysis.tokenizer_version for p in self._model.parts),
            "classes": self.classes_,
            "smoothing": self._smoothing,
            "learned": self._training_checksums,
            "n_learned": len(self._training_checksums),
            "fingerprint": self._fingerprint,
            "shares": self.class_shares_ and np.array([*self.class_shares_.values()]),
            "estimate": self.estimate_ and np.array(self.estimate_),
            "class_estimates": class_estimates,
            "unlabelled_gain": self.unlabelled_gain_ and np.array(self.unlabelled_gain_),
            "component_names": weights and list(weights),
            "component_weights": weights and np.array([*weights.values()]),
            "n_duplicates": self.n_duplicates_,
            "text_columns": self.text_columns_,
            "label_column": self.label_column_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        predictor = Predictor.from_state(state, self.encoder, self._create_context())
        self.classes_ = predictor.classes_
        self._model = predictor.model
        self._smoothing = predictor.smoothing
        self._fingerprint = predictor.fingerprint
        self.text_columns_ = predictor.text_columns_
        self.label_column_ = predictor.label_column_
        self.n_duplicates_ = state.read_value("n_duplicates", NONE | IntegerRange(0))
        self.class_shares_ = self.majority_accuracy_ = self.component_weights_ = None
        self.estimate_ = self.class_estimates_ = self.unlabelled_gain_ = None
        self._training_checksums = compute_checksums([])
        n_classes = len(self.classes_)
        if "learned" in state:
            shape = (state.read_value("n_learned", IntegerRange(0)),)
            self._training_checksums = state.read_array("learned", shape, np.uint32)
        if "shares" in state:
            self._set_priors(state.read_array("shares", (n_classes,), np.float64))
        if "estimate" in state:
            self.estimate_ = Estimate(*state.read_array("estimate", (3,), np.float64).tolist())
        if "class_estimates" in state:
            estimates = state.read_array("class_estimates", (n_classes, 2), np.float64)
            self._set_class_estimates(np.where(estimates < 0, np.nan, estimates))
        if "unlabelled_gain" in state:
            self.unlabelled_gain_ = Gain(
                *state.read_array("unlabelled_gain", (3,), np.float64).tolist()
            )
        if "component_names" in state:
            names = state.read_value("component_names", STRINGS)
            weights = state.read_array("component_weights", (len(names),), np.float64)
            self.component_weights_ = dict(zip(names, weights.tolist(), strict=True))

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.semi_supervised = True
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
