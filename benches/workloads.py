"""The registry of timed workloads, in the order in which they are reported."""

from benches import (
    agglomerative,
    batch,
    few_labels,
    fuzzy_art,
    hmrf,
    ica,
    kmeans,
    language,
    linear,
    mixture,
    mlp,
    naive_bayes,
    neighbors,
    rbm,
    sgd,
    som,
    svd,
    svm,
    text,
    text_networks,
    trees,
)
from benches.workload import Workload

WORKLOADS: dict[str, Workload] = {
    name: workload
    for family in (
        text,
        batch,
        few_labels,
        sgd,
        linear,
        mlp,
        text_networks,
        rbm,
        kmeans,
        svd,
        hmrf,
        trees,
        neighbors,
        svm,
        naive_bayes,
        mixture,
        agglomerative,
        ica,
        fuzzy_art,
        som,
        language,
    )
    for name, workload in family.WORKLOADS.items()
}
