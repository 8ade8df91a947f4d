"""Fast CPU machine learning for large text corpora with few labels."""

from typing import TYPE_CHECKING

from clfast._utils.lazy_import import create_lazy_loader

__all__ = [
    "ClusterSummary",
    "FileOptions",
    "TextClassifier",
    "__version__",
    "cluster_texts",
    "evaluate_model",
    "load",
    "predict_files",
    "save",
    "set_num_threads",
    "show_versions",
    "train_model",
]

_SUBPACKAGES = (
    "active",
    "alignment",
    "cluster",
    "decomposition",
    "distributed",
    "ensemble",
    "evaluation",
    "grammar",
    "io",
    "linear_model",
    "mixture",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "reinforcement",
    "semi_supervised",
    "svm",
    "tagging",
    "text",
    "transfer",
    "tree",
)

if TYPE_CHECKING:
    from clfast._core import VERSION as __version__
    from clfast._runtime import set_num_threads
    from clfast._serialization.model_file import load, save
    from clfast._text_classifier.estimator import TextClassifier
    from clfast._versions import show_versions
    from clfast._workflows.cluster import ClusterSummary, cluster_texts
    from clfast._workflows.evaluate import evaluate_model
    from clfast._workflows.options import FileOptions
    from clfast._workflows.predict import predict_files
    from clfast._workflows.train import train_model
else:
    # Importing scikit-learn takes a second, so each name is imported on first access.
    __getattr__, __dir__ = create_lazy_loader(
        __name__,
        _SUBPACKAGES,
        TextClassifier="_text_classifier.estimator",
        __version__="_core:VERSION",
        load="_serialization.model_file",
        save="_serialization.model_file",
        set_num_threads="_runtime",
        show_versions="_versions",
        ClusterSummary="_workflows.cluster",
        FileOptions="_workflows.options",
        cluster_texts="_workflows.cluster",
        evaluate_model="_workflows.evaluate",
        predict_files="_workflows.predict",
        train_model="_workflows.train",
    )
