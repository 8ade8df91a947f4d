"""The scikit-learn classes that have a counterpart of the same name in clfast."""

from importlib import import_module

from clfast._serialization.registry import CLASSES

#: Maps each public scikit-learn module to its test files, without `test_` and `.py`.
TEST_FILE_STEMS = {
    "cluster": ["k_means", "hierarchical"],
    "decomposition": ["fastica", "pca", "truncated_svd"],
    "ensemble": ["bagging", "forest"],
    "feature_extraction.text": ["text"],
    "linear_model": [
        *("base", "common", "coordinate_descent", "sparse_coordinate_descent"),
        *("logistic", "ridge", "sgd"),
    ],
    "mixture": ["gaussian_mixture", "mixture"],
    "naive_bayes": ["naive_bayes"],
    "neighbors": ["neighbors"],
    "neural_network": ["mlp", "rbm"],
    "semi_supervised": ["label_propagation", "self_training"],
    "svm": ["svm", "sparse"],
}
#: Maps `(module, class name)` to the class, captured before the plugin replaces it.
ORIGINAL_CLASSES = {
    (module, name): getattr(module, name)
    for module in (import_module(f"sklearn.{module_name}") for module_name in TEST_FILE_STEMS)
    for name in CLASSES
    if hasattr(module, name)
}
SKLEARN_CLASSES = {name: cls for (_, name), cls in ORIGINAL_CLASSES.items()}
