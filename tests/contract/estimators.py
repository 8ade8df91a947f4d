"""The registry of estimators that take matrices or texts. The contract tests run on each entry."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, clone

from clfast import TextClassifier
from clfast.cluster import (
    HMRFKMeans,
    KMeans,
    MiniBatchKMeans,
    SelfOrganizingMap,
    SphericalKMeans,
)
from clfast.decomposition import PCA, FastICA, TruncatedSVD
from clfast.ensemble import (
    AdaBoostM1Classifier,
    BaggingClassifier,
    DecorateClassifier,
    RandomForestClassifier,
)
from clfast.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
)
from clfast.mixture import GaussianMixture, GaussianMixtureClassifier
from clfast.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from clfast.neighbors import KNeighborsClassifier, NearestNeighbors
from clfast.neural_network import (
    Autoencoder,
    BernoulliRBM,
    MLPClassifier,
    MLPRegressor,
    RBFNetworkClassifier,
)
from clfast.semi_supervised import (
    CoTrainingClassifier,
    EMNaiveBayes,
    LabelSpreading,
    SelfTrainingClassifier,
    TransductiveSVM,
)
from clfast.svm import SVC, LinearSVC
from clfast.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from clfast.transfer import CorpusMixing, MultitaskClassifier, SourcePrior
from clfast.tree import C45Classifier, RuleListClassifier
from tests import synthetic_data
from tests.contract.parameter_strategies import (
    ANALYZER_PARAMETERS,
    CLASS_WEIGHT_PARAMETERS,
    CLASSIFICATION_LOSSES,
    CONVERGENT_PARAMETERS,
    COVARIANCE_TYPES,
    INTERCEPT_PARAMETERS,
    KMEANS_PARAMETERS,
    LASSO_PARAMETERS,
    MLP_PARAMETERS,
    NORMS,
    REGRESSION_LOSSES,
    TFIDF_PARAMETERS,
    merged_parameters,
    parameter_grid,
    sgd_parameters,
)
from tests.reference import (
    cluster,
    decomposition,
    ensemble,
    linear,
    mixture,
    naive_bayes,
    neighbors,
    neural,
    ripper,
    semi_supervised,
    sgd,
    som,
    svm,
    text,
    text_classifier,
    transfer,
    tree,
)


@dataclass(frozen=True)
class EstimatorEntry:
    """An estimator, and the data and settings with which the contract tests run it."""

    prototype: BaseEstimator
    _: KW_ONLY
    #: The name of the method whose output the tests compare.
    output_method: str
    #: Returns `X` and `y` for a number of samples.
    make_data: Callable
    #: The reference implementation: returns the expected output for the training samples.
    compute_expected: Callable
    #: Draws `X`, `y` and the keyword arguments of `fit`.
    data_strategy: st.SearchStrategy
    #: Draws constructor parameters that `compute_expected` supports.
    parameter_strategy: st.SearchStrategy
    #: Parameters that maximize the duration of a fit.
    slow_parameters: dict = field(default_factory=dict)
    #: Maps each scikit-learn check that cannot pass to the reason.
    expected_failures: dict = field(default_factory=dict)
    #: Absolute tolerance against `compute_expected`. Distances need a larger one, because a square
    #: root amplifies the rounding error of a squared distance near zero.
    tolerance: float = 1e-9
    #: Whether it copies samples, for example to pass a subset to another estimator.
    copies_samples: bool = False
    #: Whether it models implicit zeros too, so that sparse input takes as long as dense input.
    has_dense_cost: bool = False
    #: Whether it compares all pairs of samples.
    is_quadratic: bool = False

    @property
    def takes_text(self):
        return self.prototype.__sklearn_tags__().input_tags.string

    def create_estimator(self, **parameters):
        return clone(self.prototype).set_params(**parameters)

    def compute_raw_output(self, model, X):
        """Return the result of `output_method`, or its first element if it is a tuple."""
        result = getattr(model, self.output_method)(X)
        return result[0] if isinstance(result, tuple) else result

    def compute_output(self, model, X):
        """Return the result of `compute_raw_output` as a dense array."""
        output = self.compute_raw_output(model, X)
        return output.toarray() if sp.issparse(output) else output

    def fit_and_apply(self, X, y, **parameters):
        """Fit a new estimator with `parameters`, and return its output for `X`."""
        return self.compute_output(self.create_estimator(**parameters).fit(X, y), X)


SAMPLE_WEIGHT_CHECKS = [
    f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")
]
SGD_FAILURES = dict.fromkeys(
    SAMPLE_WEIGHT_CHECKS, "one step with weight 2 differs from two steps, as in scikit-learn"
)
KMEANS_FAILURES = dict.fromkeys(
    SAMPLE_WEIGHT_CHECKS, "repeated samples change the random initialization, as in scikit-learn"
)
TOLERANCE_FAILURES = dict.fromkeys(
    SAMPLE_WEIGHT_CHECKS, "the two fits agree within tol, but the check requires 1e-7"
)
RESAMPLING_FAILURES = dict.fromkeys(
    SAMPLE_WEIGHT_CHECKS, "repeated samples change the random draws"
)
UNLABELLED_MARKER_FAILURES = {
    "check_classifiers_classes": "-1 marks an unlabelled sample, as in sklearn.semi_supervised"
}
ZERO_ITERATION_FAILURES = {
    "check_non_transformer_estimators_n_iter": (
        "n_iter_ is 0 if every sample is labelled, as in scikit-learn"
    )
}

#: With these, an MLP converges in a few epochs, without a ConvergenceWarning.
FAST_MLP_PARAMETERS = {
    "hidden_layer_sizes": (8,),
    "solver": "lazy_adam",
    "learning_rate_init": 0.03,
    "tol": 0.01,
    "n_iter_no_change": 3,
    "random_state": 0,
}
MAX_QUADRATIC_SAMPLES = 1800


def make_size_limited_data(n_samples=60, n_features=37):
    """Return partly labelled data for an estimator whose time is quadratic in `n_samples`."""
    return synthetic_data.make_partly_labelled(min(n_samples, MAX_QUADRATIC_SAMPLES), n_features)


def make_partly_labelled_texts(n_samples=60):
    texts, labels = synthetic_data.make_topics(n_samples)
    return texts, np.where(np.arange(len(labels)) % 4 == 0, labels, None).tolist()


def add_source_domain(dataset):
    X, y, _ = dataset
    return X, y, {"X_source": X * 0.5, "y_source": y[::-1]}


def add_tasks(dataset):
    X, y, _ = dataset
    return X, y, {"task": [["a", "b", None][index % 3] for index in range(len(y))]}


ENTRIES = [
    EstimatorEntry(
        SGDClassifier(random_state=0),
        output_method="decision_function",
        make_data=synthetic_data.make_counts,
        compute_expected=sgd.predict_classifier,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=merged_parameters(
            sgd_parameters(CLASSIFICATION_LOSSES + REGRESSION_LOSSES, "hinge"),
            parameter_grid(class_weight=[None, "balanced"]),
        ),
        slow_parameters={"max_iter": 10**9, "tol": None},
        expected_failures=SGD_FAILURES,
    ),
    EstimatorEntry(
        SGDRegressor(random_state=0),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=sgd.predict_regressor,
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=sgd_parameters(REGRESSION_LOSSES, "epsilon_insensitive"),
        slow_parameters={"max_iter": 10**9, "tol": None},
        expected_failures=SGD_FAILURES,
    ),
    EstimatorEntry(
        LinearRegression(),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=linear.predict_ridge,
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=INTERCEPT_PARAMETERS,
        tolerance=1e-8,
    ),
    EstimatorEntry(
        Ridge(),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=linear.predict_ridge,
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=merged_parameters(
            INTERCEPT_PARAMETERS, parameter_grid(alpha=[1e-4, 0.1, 30])
        ),
        expected_failures={
            "check_non_transformer_estimators_n_iter": (
                "n_iter_ is None after a direct solve, as in scikit-learn"
            )
        },
    ),
    EstimatorEntry(
        RidgeCV(),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=linear.predict_ridge_cv,
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=merged_parameters(
            INTERCEPT_PARAMETERS,
            parameter_grid(alphas=[(1e-3, 0.03, 1)], store_cv_results=[False, True]),
        ),
    ),
    EstimatorEntry(
        Lasso(1e-3),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=linear.create_step_reference(linear.run_elastic_net_step),
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=LASSO_PARAMETERS,
        expected_failures=TOLERANCE_FAILURES,
    ),
    EstimatorEntry(
        ElasticNet(1e-3),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=linear.create_step_reference(linear.run_elastic_net_step),
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=merged_parameters(LASSO_PARAMETERS, parameter_grid(l1_ratio=[0, 0.3])),
    ),
    EstimatorEntry(
        LogisticRegression(),
        output_method="decision_function",
        make_data=synthetic_data.make_counts,
        compute_expected=linear.create_step_reference(linear.run_logistic_step),
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=merged_parameters(
            CONVERGENT_PARAMETERS,
            CLASS_WEIGHT_PARAMETERS,
            parameter_grid(C=[0.1, 10, 300]) | parameter_grid(alpha=[10, 0.1]),
            parameter_grid(l1_ratio=[0, 0, 0.5, 1]),
        ),
    ),
    EstimatorEntry(
        LogisticRegressionCV(Cs=[0.1, 10], cv=2),
        output_method="decision_function",
        make_data=synthetic_data.make_counts,
        compute_expected=linear.create_step_reference(linear.run_logistic_step),
        data_strategy=synthetic_data.matrices(min_extra_rows=8).filter(
            lambda dataset: np.bincount(dataset[1]).min() > 1
        ),
        parameter_strategy=merged_parameters(
            CONVERGENT_PARAMETERS,
            CLASS_WEIGHT_PARAMETERS,
            parameter_grid(l1_ratios=[None, (0, 0.5)], use_legacy_attributes=[False, True]),
        ),
    ),
    EstimatorEntry(
        LinearSVC(),
        output_method="decision_function",
        make_data=synthetic_data.make_counts,
        compute_expected=linear.create_step_reference(linear.run_svm_step),
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=merged_parameters(
            CONVERGENT_PARAMETERS,
            CLASS_WEIGHT_PARAMETERS,
            parameter_grid(C=[0.1, 3, 100], penalty=["l2", "l1"], intercept_scaling=[1, 4]),
        ),
        expected_failures=TOLERANCE_FAILURES,
    ),
    EstimatorEntry(
        MLPClassifier(**FAST_MLP_PARAMETERS),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=neural.predict_outputs,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=MLP_PARAMETERS,
        slow_parameters={"max_iter": 10**9, "n_iter_no_change": np.inf},
    ),
    EstimatorEntry(
        MLPRegressor(**FAST_MLP_PARAMETERS),
        output_method="predict",
        make_data=synthetic_data.make_regression,
        compute_expected=neural.predict_outputs,
        data_strategy=synthetic_data.matrices(regression=True),
        parameter_strategy=MLP_PARAMETERS,
        slow_parameters={"max_iter": 10**9, "n_iter_no_change": np.inf},
    ),
    EstimatorEntry(
        Autoencoder(5, noise=0.2, max_iter=3, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=neural.compute_codes,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(
            hidden_layer_sizes=[2, (4, 3)], activation=["relu", "logistic"]
        ),
        expected_failures=dict.fromkeys(
            SAMPLE_WEIGHT_CHECKS, "noise is drawn per sample, whatever its weight"
        ),
        has_dense_cost=True,
        slow_parameters={"max_iter": 10**9, "n_iter_no_change": np.inf},
    ),
    EstimatorEntry(
        BernoulliRBM(5, n_iter=2, learning_rate=0.01, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=neural.compute_hidden_means,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(n_components=[1, 20], batch_size=[1, 10]),
        slow_parameters={"n_iter": 10**9},
        has_dense_cost=True,
        expected_failures=dict.fromkeys(
            ["check_methods_subset_invariance", "check_methods_sample_order_invariance"],
            "score_samples draws one feature per sample in sequence, as in scikit-learn",
        ),
    ),
    EstimatorEntry(
        SVC(tol=1e-11),
        output_method="decision_function",
        make_data=synthetic_data.make_counts,
        compute_expected=svm.compute_svc_values,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(
            kernel=["rbf", "linear", "poly"],
            C=[0.1, 10],
            coef0=[0, 1],
            decision_function_shape=["ovo"],
        ),
        slow_parameters={"kernel": "linear", "C": 1e9},
        expected_failures=dict.fromkeys(
            SAMPLE_WEIGHT_CHECKS, "gamma='scale' ignores sample_weight, as in scikit-learn"
        ),
        copies_samples=True,
        is_quadratic=True,
    ),
    EstimatorEntry(
        KNeighborsClassifier(2, weights="distance"),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=neighbors.predict_neighbor_votes,
        data_strategy=synthetic_data.matrices(weighted=False, min_extra_rows=3),
        parameter_strategy=parameter_grid(n_neighbors=[1, 3], weights=["uniform", "distance"]),
        is_quadratic=True,
    ),
    EstimatorEntry(
        GaussianNB(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=naive_bayes.predict_gaussian,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(var_smoothing=[1e-3, 1]),
        has_dense_cost=True,
    ),
    EstimatorEntry(
        BernoulliNB(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=naive_bayes.predict_bernoulli,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(alpha=[1, 0.01], binarize=[0, 0.05]),
        copies_samples=True,
    ),
    EstimatorEntry(
        GaussianMixture(2, covariance_type="diag", reg_covar=1e-2, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=mixture.compute_responsibilities,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(
            covariance_type=COVARIANCE_TYPES, init_params=["kmeans", "random", "random_from_data"]
        ),
        slow_parameters={"max_iter": 10**9, "tol": 0},
        expected_failures=dict.fromkeys(
            ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
            "the checks assume that an estimator with predict_proba is a classifier",
        ),
        has_dense_cost=True,
    ),
    EstimatorEntry(
        GaussianMixtureClassifier(covariance_type="diag", reg_covar=1e-2, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=mixture.predict_mixture_classifier,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(covariance_type=COVARIANCE_TYPES),
        slow_parameters={"n_components": 2, "max_iter": 10**9, "tol": 0},
        has_dense_cost=True,
    ),
    EstimatorEntry(
        RBFNetworkClassifier(8, C=10, tol=1e-10, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=neural.predict_rbf_network,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(n_centers=[1, 5, 100], width=[0.5, 2]),
        slow_parameters={"n_centers": 1000},
        tolerance=1e-6,
    ),
    EstimatorEntry(
        RuleListClassifier(random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=ripper.predict_rule_list,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(n_revisions=[0, 2], min_weight=[0.5, 2]),
        slow_parameters={"n_revisions": 10**9},
    ),
    EstimatorEntry(
        SelfOrganizingMap((2, 2), max_iter=5, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=som.compute_unit_distances,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(shape=[(1, 1), (3, 4)]),
        slow_parameters={"max_iter": 10**9},
        tolerance=1e-7,
        copies_samples=True,
    ),
    EstimatorEntry(
        FastICA(2, tol=1e-12, max_iter=5000, algorithm="deflation", fun="cube", random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_two_sources,
        compute_expected=decomposition.compute_ica_source,
        data_strategy=synthetic_data.matrices(weighted=False, min_extra_rows=4),
        parameter_strategy=parameter_grid(
            n_components=[1], fun=["exp", "logcosh"], algorithm=["parallel"]
        ),
        slow_parameters={"max_iter": 10**9, "tol": 0},
    ),
    EstimatorEntry(
        MultinomialNB(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=naive_bayes.predict_multinomial,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(alpha=[1.0, 0.01], fit_prior=[True, False]),
    ),
    EstimatorEntry(
        ComplementNB(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=naive_bayes.predict_complement,
        data_strategy=synthetic_data.matrices(),
        parameter_strategy=parameter_grid(alpha=[1.0, 0.01], norm=[False, True]),
    ),
    EstimatorEntry(
        C45Classifier(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=tree.predict_c45,
        data_strategy=synthetic_data.low_dimensional_matrices(),
        parameter_strategy=parameter_grid(min_weight=[1, 2], prune=[True, False]),
    ),
    EstimatorEntry(
        BaggingClassifier(n_estimators=3, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=ensemble.predict_bagging,
        data_strategy=synthetic_data.low_dimensional_matrices(),
        parameter_strategy=parameter_grid(
            bootstrap=[True, False], max_samples=[None, 0.7], max_features=[1.0, 0.7]
        ),
        slow_parameters={"n_estimators": 10**5},
        expected_failures=RESAMPLING_FAILURES,
    ),
    EstimatorEntry(
        AdaBoostM1Classifier(n_estimators=3),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=ensemble.predict_boosting,
        data_strategy=synthetic_data.low_dimensional_matrices(),
        parameter_strategy=parameter_grid(n_estimators=[1, 4]),
        slow_parameters={"n_estimators": 10**5},
        expected_failures=dict.fromkeys(
            SAMPLE_WEIGHT_CHECKS, "sample_weight is scaled to a mean of 1"
        ),
    ),
    EstimatorEntry(
        DecorateClassifier(n_estimators=3, max_trials=4, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=ensemble.predict_decorate,
        data_strategy=synthetic_data.low_dimensional_matrices(),
        parameter_strategy=parameter_grid(artificial_size=[0.01, 1, 2], max_trials=[1, 9]),
        slow_parameters={"n_estimators": 10**5, "max_trials": 10**9},
        expected_failures=RESAMPLING_FAILURES,
    ),
    EstimatorEntry(
        RandomForestClassifier(3, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=ensemble.predict_forest,
        data_strategy=synthetic_data.low_dimensional_matrices(),
        parameter_strategy=parameter_grid(bootstrap=[True, False], max_features=["sqrt", None]),
        slow_parameters={"n_estimators": 10**5},
        expected_failures=RESAMPLING_FAILURES,
    ),
    EstimatorEntry(
        NearestNeighbors(),
        output_method="kneighbors",
        make_data=make_size_limited_data,
        compute_expected=neighbors.find_neighbor_distances,
        data_strategy=synthetic_data.matrices(weighted=False, min_extra_rows=3),
        parameter_strategy=parameter_grid(n_neighbors=[1, 2, 5], metric=["euclidean", "cosine"]),
    ),
    EstimatorEntry(
        EMNaiveBayes(random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_partly_labelled,
        compute_expected=semi_supervised.predict_em,
        data_strategy=synthetic_data.partly_labelled(),
        parameter_strategy=parameter_grid(
            alpha=[0.01, 1],
            unlabelled_weight=[1, 0.1, 0],
            document_length=[None, 10, 200],
            n_components=[1, 3],
        ),
        slow_parameters={"n_components": 1000, "tol": 0},
        expected_failures=UNLABELLED_MARKER_FAILURES,
    ),
    EstimatorEntry(
        LabelSpreading(),
        output_method="predict_proba",
        make_data=make_size_limited_data,
        compute_expected=semi_supervised.predict_label_spreading,
        data_strategy=synthetic_data.partly_labelled(),
        parameter_strategy=parameter_grid(
            kernel=["knn", "rbf"],
            gamma=[2],
            n_neighbors=[1, 7],
            alpha=[0.2, 0.9],
            metric=["auto", "euclidean", "cosine"],
            tol=[1e-13],
        ),
        slow_parameters={"tol": 0, "alpha": 0.999999, "max_iter": 10**9},
    ),
    EstimatorEntry(
        TransductiveSVM(alpha=0.01),
        output_method="decision_function",
        make_data=make_size_limited_data,
        compute_expected=semi_supervised.predict_transductive,
        data_strategy=synthetic_data.partly_labelled(),
        parameter_strategy=parameter_grid(
            alpha=[0.01, 1], unlabelled_weight=[0, 0.1, 1], tol=[1e-11], max_iter=[10**5]
        ),
        slow_parameters={"tol": 0, "max_iter": 10**9},
        expected_failures=UNLABELLED_MARKER_FAILURES,
    ),
    EstimatorEntry(
        SelfTrainingClassifier(max_iter=2),
        output_method="predict_proba",
        make_data=synthetic_data.make_partly_labelled,
        compute_expected=semi_supervised.predict_self_training,
        data_strategy=synthetic_data.partly_labelled(),
        parameter_strategy=parameter_grid(
            criterion=["threshold", "k_best", "balanced"], threshold=[0.2], k_best=[2]
        ),
        tolerance=1e-3,
        slow_parameters={"criterion": "balanced", "max_iter": 10**9},
        expected_failures=ZERO_ITERATION_FAILURES,
        copies_samples=True,
    ),
    EstimatorEntry(
        CoTrainingClassifier(max_iter=2, random_state=0),
        output_method="predict_proba",
        make_data=synthetic_data.make_partly_labelled,
        compute_expected=semi_supervised.predict_co_training,
        data_strategy=synthetic_data.partly_labelled(),
        parameter_strategy=parameter_grid(
            views=[2, [[0], [0, 1], [1]]], batch_size=[None, 1], pool_size=[None, 3]
        ),
        slow_parameters={"max_iter": 10**9},
        expected_failures=UNLABELLED_MARKER_FAILURES | ZERO_ITERATION_FAILURES,
        copies_samples=True,
    ),
    EstimatorEntry(
        CorpusMixing(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=transfer.predict_corpus_mixing,
        data_strategy=synthetic_data.matrices().map(add_source_domain),
        parameter_strategy=parameter_grid(target_weight=[5, 0.3, "auto"]),
        tolerance=1e-3,
    ),
    EstimatorEntry(
        SourcePrior(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=transfer.predict_without_source,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(target_weight=[5, 0.3]),
        tolerance=1e-3,
    ),
    EstimatorEntry(
        MultitaskClassifier(),
        output_method="predict_proba",
        make_data=synthetic_data.make_counts,
        compute_expected=transfer.predict_multitask,
        data_strategy=synthetic_data.matrices().map(add_tasks),
        parameter_strategy=parameter_grid(
            C=[0.5, 10], coupling=[0.2, 1, 30], tol=[1e-12], max_iter=[1000]
        ),
        tolerance=1e-7,
    ),
    EstimatorEntry(
        KMeans(3, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=cluster.transform_kmeans,
        data_strategy=synthetic_data.matrices(min_extra_rows=8),
        parameter_strategy=KMEANS_PARAMETERS,
        slow_parameters={"n_clusters": 500, "n_init": 10**9},
        expected_failures=KMEANS_FAILURES,
        tolerance=1e-7,
    ),
    EstimatorEntry(
        SphericalKMeans(3, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=cluster.transform_spherical,
        data_strategy=synthetic_data.matrices(min_extra_rows=8),
        parameter_strategy=KMEANS_PARAMETERS,
        slow_parameters={"n_clusters": 500, "n_init": 10**9},
        expected_failures=KMEANS_FAILURES,
    ),
    EstimatorEntry(
        MiniBatchKMeans(3, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=cluster.compute_center_distances,
        data_strategy=synthetic_data.matrices(min_extra_rows=8),
        parameter_strategy=parameter_grid(
            n_clusters=[1, 4], batch_size=[3, 1024], compute_labels=[True, False]
        ),
        slow_parameters={"max_iter": 10**9, "max_no_improvement": None},
        expected_failures=KMEANS_FAILURES,
        tolerance=1e-7,
    ),
    EstimatorEntry(
        HMRFKMeans(3, random_state=0),
        output_method="transform",
        make_data=synthetic_data.make_partly_labelled,
        compute_expected=cluster.compute_center_distances,
        data_strategy=synthetic_data.matrices(weighted=False, min_extra_rows=8),
        parameter_strategy=parameter_grid(
            distortion=["euclidean", "cosine", "i_divergence"],
            learn_metric=[False, True],
            n_clusters=[2],
        ),
        slow_parameters={"n_clusters": 500, "n_init": 10**9},
        tolerance=1e-7,
    ),
    EstimatorEntry(
        PCA(2),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=decomposition.transform_pca,
        data_strategy=synthetic_data.matrices(weighted=False, min_extra_rows=2),
        parameter_strategy=parameter_grid(
            n_components=[1, None, 0.8],
            whiten=[False, True],
            svd_solver=["auto", "full", "covariance_eigh", "arpack"],
            tol=[1e-12],
        ),
        slow_parameters={"n_components": None, "svd_solver": "full"},
        tolerance=1e-7,
    ),
    EstimatorEntry(
        TruncatedSVD(),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=decomposition.transform_truncated_svd,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=parameter_grid(n_components=[1, 2], tol=[1e-12]),
    ),
    EstimatorEntry(
        CountVectorizer(),
        output_method="transform",
        make_data=synthetic_data.make_topics,
        compute_expected=text.vectorize_counts,
        data_strategy=synthetic_data.corpora(),
        parameter_strategy=merged_parameters(ANALYZER_PARAMETERS, parameter_grid(min_df=[1, 2])),
    ),
    EstimatorEntry(
        TfidfVectorizer(),
        output_method="transform",
        make_data=synthetic_data.make_topics,
        compute_expected=text.vectorize_tfidf,
        data_strategy=synthetic_data.corpora(),
        parameter_strategy=merged_parameters(ANALYZER_PARAMETERS, TFIDF_PARAMETERS),
    ),
    EstimatorEntry(
        TfidfTransformer(),
        output_method="transform",
        make_data=synthetic_data.make_counts,
        compute_expected=text.transform_counts,
        data_strategy=synthetic_data.matrices(weighted=False),
        parameter_strategy=TFIDF_PARAMETERS,
        # The result is a sparse matrix with as many stored values as X.
        copies_samples=True,
    ),
    EstimatorEntry(
        HashingVectorizer(n_features=256),
        output_method="transform",
        make_data=synthetic_data.make_topics,
        compute_expected=text.vectorize_hashed,
        data_strategy=synthetic_data.corpora(),
        parameter_strategy=merged_parameters(
            ANALYZER_PARAMETERS,
            parameter_grid(norm=NORMS, n_features=[1, 7, 1024], alternate_sign=[True, False]),
        ),
    ),
    EstimatorEntry(
        TextClassifier(random_state=0),
        output_method="predict_proba",
        make_data=make_partly_labelled_texts,
        compute_expected=text_classifier.predict_probabilities,
        data_strategy=synthetic_data.corpora(),
        parameter_strategy=parameter_grid(
            features=["words", "chars", ("words", "bigrams", "chars")],
            strip_accents=["unicode", None],
        ),
    ),
]


def parametrize_entries(entries):
    return pytest.mark.parametrize(
        "entry", entries, ids=lambda entry: type(entry.prototype).__name__
    )


MATRIX_ENTRIES = [entry for entry in ENTRIES if not entry.takes_text]
TEXT_ENTRIES = [entry for entry in ENTRIES if entry.takes_text]

parametrize_estimators = parametrize_entries(ENTRIES)
parametrize_matrix_estimators = parametrize_entries(MATRIX_ENTRIES)
parametrize_text_estimators = parametrize_entries(TEXT_ENTRIES)
# Generated data can have fewer distinct samples or directions than n_clusters.
allow_duplicate_samples = pytest.mark.filterwarnings("ignore:Number of distinct clusters")
