"""Hypothesis strategies that draw dictionaries of estimator parameters."""

from hypothesis import strategies as st


def parameter_grid(**choices):
    """Draw one value for each parameter from its list in `choices`."""
    return st.fixed_dictionaries(
        {name: st.sampled_from(values) for name, values in choices.items()}
    )


def merged_parameters(*strategies):
    """Draw a dictionary from each of `strategies`, and merge them. Later keys take precedence."""
    return st.tuples(*strategies).map(
        lambda drawn: {name: value for parameters in drawn for name, value in parameters.items()}
    )


COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
NORMS = ["l2", "l1", None]
REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASSIFICATION_LOSSES = ["hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron"]

SGD_PARAMETERS = parameter_grid(
    penalty=["l2", "l1", "elasticnet", None],
    fit_intercept=[True, False],
    average=[False, True, 7],
    max_iter=[1, 3],
    tol=[None],
    shuffle=[False],
)
LEARNING_RATE_PARAMETERS = st.one_of(
    parameter_grid(learning_rate=["optimal"], alpha=[0.5, 30.0]),
    parameter_grid(
        learning_rate=["constant", "invscaling", "adaptive", "linear"],
        clip_norm=[None, 0.3],
        eta0=[0.01, 0.2],
        power_t=[0.25, 0.3, 0.5],
        alpha=[1e-3, 0.1, 4.0],
    ),
)
INTERCEPT_PARAMETERS = parameter_grid(fit_intercept=[True, False])
#: A linear model converges to its optimum with these.
CONVERGENT_PARAMETERS = merged_parameters(
    INTERCEPT_PARAMETERS, parameter_grid(tol=[1e-12], max_iter=[100_000])
)
CLASS_WEIGHT_PARAMETERS = parameter_grid(class_weight=[None, "balanced", {1: 2.5}])
LASSO_PARAMETERS = merged_parameters(
    CONVERGENT_PARAMETERS, parameter_grid(alpha=[1e-4, 3e-3, 1.0], positive=[False, True])
)
KMEANS_PARAMETERS = parameter_grid(
    n_clusters=[1, 2, 4], init=["k-means++", "random"], n_init=[1], max_iter=[2, 4], tol=[0]
)
MLP_PARAMETERS = parameter_grid(
    hidden_layer_sizes=[(), 5, (17, 3)],
    activation=["relu", "tanh", "logistic"],
    solver=["adam", "sgd"],
    dropout=[0, 0.2],
    early_stopping=[False, True],
    tol=[1e9],
)
ANALYZER_PARAMETERS = parameter_grid(
    analyzer=["word", "char", "char_wb"],
    ngram_range=[(1, 1), (1, 2), (2, 4)],
    lowercase=[True, False],
    strip_accents=[None, "unicode", "ascii"],
    binary=[False, True],
)
TFIDF_PARAMETERS = parameter_grid(
    norm=NORMS, use_idf=[True, False], smooth_idf=[True, False], sublinear_tf=[False, True]
)


def sgd_parameters(losses, passive_aggressive_loss):
    """Draw one of `losses` with a learning rate schedule, or a passive-aggressive update."""
    scheduled = merged_parameters(parameter_grid(loss=losses), LEARNING_RATE_PARAMETERS)
    passive_aggressive = parameter_grid(
        loss=[passive_aggressive_loss], learning_rate=["pa1", "pa2"], eta0=[0.05, 0.3]
    )
    return merged_parameters(SGD_PARAMETERS, scheduled | passive_aggressive)
