"""HMRF k-means on a text embedding, with stored constraints and actively queried ones."""

import warnings
from collections.abc import Callable

from clfast._annotation.constraint_file import ConstraintFile
from clfast._workflows.reporter import Reporter
from clfast._workflows.text_embedding import TextEmbedding
from clfast.active import ExploreConsolidate
from clfast.cluster import HMRFKMeans
from clfast.cluster._constraints import ContradictionWarning, describe_chain

type Pairs = list[tuple[int, int]]
#: Takes the texts of two rows by their ids, and returns whether they belong to one cluster.
type PairOracle = Callable[[dict[str, str]], bool | None]

#: With this many points, k-means has fewer initializations.
_MIN_LARGE_POINTS = 100_000


def query_constraints(
    embedding: TextEmbedding,
    texts: list[str],
    constraints: ConstraintFile,
    n_clusters: int,
    oracle: PairOracle | None,
    max_queries: int,
    seed: int,
    reporter: Reporter,
) -> Pairs:
    """Add the oracle's answers to `constraints`, and return the must-links between points.

    Those include the links that follow from there being `n_clusters` clusters.
    """
    n_queries = 0

    def query_pair(first_point: int, second_point: int) -> bool | None:
        nonlocal n_queries
        first = embedding.text_indices[first_point]
        second = embedding.text_indices[second_point]
        pair = min(first, second), max(first, second)
        if pair not in constraints.answers:
            if oracle is None or n_queries == max_queries:
                raise StopIteration
            answer = oracle({constraints.ids[row]: texts[row] for row in (first, second)})
            constraints.append_answer(first, second, answer)
            n_queries += 1
        return constraints.answers[pair]

    # With the same seed, stored answers are queried again in their order, without the oracle.
    budget = min(max_queries, 10**9) + len(constraints.answers)
    explorer = ExploreConsolidate(
        n_clusters, max_queries=budget, distortion="cosine", random_state=seed
    )
    try:
        explorer.fit(embedding.points, query_pair)
    finally:
        if max_queries:
            reporter.log("")
            reporter.log(f"Saved {n_queries} new answer(s) in {constraints.path}")
    return explorer.must_link_


def fit_clusters(
    embedding: TextEmbedding,
    constraints: ConstraintFile,
    inferred_links: Pairs,
    n_clusters: int,
    seed: int,
    reporter: Reporter,
) -> HMRFKMeans:
    point_by_row = {row: point for point, row in enumerate(embedding.text_indices)}
    links: dict[bool | None, Pairs] = {True: inferred_links, False: [], None: []}
    for (first, second), answer in constraints.answers.items():
        if first in point_by_row and second in point_by_row:
            links[answer].append((point_by_row[first], point_by_row[second]))
    n_init = 10 if len(point_by_row) < _MIN_LARGE_POINTS else 2
    model = HMRFKMeans(n_clusters, distortion="cosine", n_init=n_init, random_state=seed)
    with warnings.catch_warnings(record=True, action="always") as records:
        model.fit(embedding.points, must_link=links[True], cannot_link=links[False])
    for record in records:
        if isinstance(record.message, ContradictionWarning):
            ids = [constraints.ids[embedding.text_indices[point]] for point in record.message.chain]
            reporter.log(
                f"The constraints disagree: the rows {describe_chain(ids)} are joined, but "
                f"{ids[0]} and {ids[-1]} are kept apart."
            )
    return model


def report_violations(
    constraints: ConstraintFile, labels: list[int | None], reporter: Reporter
) -> None:
    answers = {
        pair: is_same_cluster
        for pair, is_same_cluster in constraints.answers.items()
        if is_same_cluster is not None
    }
    ignored = [(a, b) for a, b in answers if None in (labels[a], labels[b])]
    violated = [
        (a, b)
        for (a, b), is_same_cluster in answers.items()
        if None not in (labels[a], labels[b]) and (labels[a] == labels[b]) != is_same_cluster
    ]
    for pairs, reason in (
        (ignored, "name a row that has no cluster"),
        (violated, "could not be satisfied; check them, or try another -k"),
    ):
        if pairs:
            ids = constraints.ids
            examples = ", ".join(f"{ids[a]} and {ids[b]}" for a, b in pairs[:5])
            reporter.log(
                f"{len(pairs)} of {len(answers)} constraint(s), such as {examples}, {reason}."
            )
