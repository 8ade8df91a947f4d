"""Text clustering from file to file."""

import hashlib
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from clfast import _core
from clfast._annotation.constraint_file import ConstraintFile, read_constrained_ids
from clfast._batch.pipeline import check_column_conflicts
from clfast._tables.columns import Column
from clfast._tables.formats import infer_output_format
from clfast._tables.input_source import InputSource
from clfast._tables.schema_union import SchemaUnion
from clfast._tables.table import Table
from clfast._tables.write import TextSerializer, write_table
from clfast._utils.atomic_write import check_output_path
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.file_lock import lock_output
from clfast._utils.param_validation import IntegerRange
from clfast._utils.plotting import check_figure_path
from clfast._utils.typing import ArrowStrings, IndexArray, StrPath
from clfast._workflows.batch_output import write_with_columns
from clfast._workflows.cluster_map import plot_clusters
from clfast._workflows.constrained_clustering import (
    PairOracle,
    fit_clusters,
    query_constraints,
    report_violations,
)
from clfast._workflows.input_reader import InputReader
from clfast._workflows.options import (
    DOCSTRING_ENTRIES,
    SEED,
    FileOptions,
    PathsLike,
    to_optional_path,
    to_path_list,
)
from clfast._workflows.path_checks import check_outputs
from clfast._workflows.reporter import Reporter
from clfast._workflows.stream_input import sample_texts
from clfast._workflows.text_embedding import TextEmbedding, has_words
from clfast.cluster import HMRFKMeans

_N_TOP_TERMS = 8
_MAX_STREAM_WORKERS = 4


@dataclass(frozen=True)
class ClusterSummary:
    """The result of `cluster_texts`. Clusters are numbered in descending order of size.

    Parameters
    ----------
    sizes : list of int
        The number of sampled rows in each cluster.
    top_terms : list of list of str
        The terms that distinguish each cluster best.
    n_sampled : int
        The number of rows that the clusters were fitted to, including those without a cluster.
    n_rows : int
        The number of input rows. It exceeds `n_sampled` only for a large stream.
    """

    sizes: list[int]
    top_terms: list[list[str]]
    n_sampled: int
    n_rows: int


@dataclass(frozen=True)
class _Sample:
    """The rows in memory: all of the input, or a sample of a stream."""

    table: Table
    texts: list[str]
    ids: list[str]
    n_total_rows: int


@expand_docstrings_with(DOCSTRING_ENTRIES)
def cluster_texts(
    paths: PathsLike,
    output: StrPath | None,
    n_clusters: int,
    *,
    options: FileOptions | None = None,
    constraints: StrPath | None = None,
    oracle: PairOracle | None = None,
    max_queries: int = 0,
    plot: StrPath | None = None,
    stream: bool = False,
    resume: bool = False,
    seed: int = 0,
    verbose: bool = False,
) -> ClusterSummary:
    """Cluster the texts of files, and write their rows with the added column "cluster".

    This is `clfast cluster`. A text that shares no word with any other has no cluster.

    Parameters
    ----------
    %(paths)s
    %(output_rows)s
    n_clusters : int
        The number of clusters.
    %(options)s
    constraints : path or None, default=None
        A table of row pairs, with the columns first, second and same. The oracle's answers are
        appended to it, or with None to a file beside the input that ends in "-answers.csv".
    oracle : callable or None, default=None
        Takes a dict from the ids of two rows to their texts. It returns True if they belong to one
        cluster, False if not, and None if it cannot tell. `StopIteration` ends the queries.
    max_queries : int, default=0
        The maximum number of calls to `oracle`.
    plot : path or None, default=None
        A .png, .svg or .pdf file for a scatter plot of the clusters.
    stream : bool, default=False
        Whether to fit to a sample and then assign all rows in bounded memory. Several input files
        require it.
    %(resume)s
    %(seed)s
    %(verbose)s

    Returns
    -------
    summary : ClusterSummary
        The size and the top terms of each cluster.
    """
    reporter = Reporter(verbose)
    reader = InputReader(options or FileOptions(), reporter, reads_labels=False)
    sources = reader.open_sources(to_path_list(paths))
    IntegerRange(1).check("-k", n_clusters)
    IntegerRange(0).check("--ask", max_queries)
    SEED.check("--seed", seed)
    if max_queries and oracle is None:
        raise ValueError(f"max_queries is {max_queries}, but oracle is None")
    if resume and not stream:
        raise ValueError("--resume needs --stream, since only a stream has checkpoints")
    output_path = to_optional_path(output)
    plot_path = to_optional_path(plot)
    constraint_path = to_optional_path(constraints) or _get_default_constraint_path(sources[0])
    _check_paths(reader, sources, output_path, constraint_path, plot_path, max_queries > 0, resume)

    with ExitStack() as stack:
        if max_queries:
            stack.enter_context(lock_output(constraint_path))
        has_constraints = constraint_path.exists() if max_queries else constraints is not None
        if stream:
            sources = [source.spool_pipe(stack) for source in sources]
            sample = _sample_stream(
                reader, sources, constraint_path if has_constraints else None, seed
            )
        else:
            sample = _read_all(reader, sources, output_path)
        pairs = _open_constraints(reader, sample, constraint_path, has_constraints)
        embedding = _embed_texts(sample, pairs, n_clusters, reporter)
        links = query_constraints(
            embedding, sample.texts, pairs, n_clusters, oracle, max_queries, seed, reporter
        )
        model = fit_clusters(embedding, pairs, links, n_clusters, seed, reporter)

        has_cluster = embedding.point_indices >= 0
        row_labels = model.labels_[embedding.point_indices]
        sizes = np.bincount(row_labels[has_cluster], minlength=n_clusters)
        ranks = np.argsort(-sizes, kind="stable").argsort()
        row_labels = np.where(has_cluster, ranks[row_labels], -1)
        labels = [label if label >= 0 else None for label in row_labels.tolist()]
        if stream:
            assigner = _StreamAssigner(
                embedding,
                model,
                ranks,
                sample_indices=np.asarray(sample.table.get_column("number"))[has_cluster],
                sample_labels=row_labels[has_cluster],
            )
            write_with_columns(
                reader,
                sources,
                output_path,
                ["cluster"],
                assigner.compute_columns,
                title="Assigning",
                n_workers=min(_core.num_threads(), _MAX_STREAM_WORKERS),
                model_digest=assigner.compute_digest(),
                resume=resume,
            )
        else:
            _write_all(reader, sample.table, labels, output_path)

    report_violations(pairs, labels, reporter)
    point_labels = ranks[model.labels_]
    top_terms = embedding.find_top_terms(point_labels, n_clusters, _N_TOP_TERMS)
    if plot_path:
        coordinates = embedding.project_to_plane(model.cluster_centers_)
        plot_clusters(plot_path, coordinates, point_labels, top_terms, reporter)
    sorted_sizes = sorted(sizes.tolist(), reverse=True)
    return ClusterSummary(sorted_sizes, top_terms, len(sample.texts), sample.n_total_rows)


@dataclass(frozen=True)
class _StreamAssigner:
    """Assigns rows to the nearest center. Sampled rows retain their constrained assignment."""

    embedding: TextEmbedding
    model: HMRFKMeans
    #: The output number of each of the model's clusters.
    ranks: IndexArray
    sample_indices: IndexArray
    sample_labels: IndexArray

    def compute_columns(self, texts: ArrowStrings, first_index: int) -> list[Column]:
        labels = np.full(len(texts), -1)
        indices, points = self.embedding.transform(texts)
        if len(indices):
            labels[indices] = self.ranks[self.model.predict(points)]
        start, stop = np.searchsorted(self.sample_indices, [first_index, first_index + len(texts)])
        labels[self.sample_indices[start:stop] - first_index] = self.sample_labels[start:stop]
        return [pa.array(labels, mask=labels < 0)]

    def compute_digest(self) -> str:
        content = self.model.cluster_centers_.tobytes() + self.sample_labels.tobytes()
        return hashlib.sha256(content).hexdigest()


def _get_default_constraint_path(source: InputSource) -> Path:
    return source.name.parent / f"{source.name.absolute().name.partition('.')[0]}-answers.csv"


def _check_paths(
    reader: InputReader,
    sources: list[InputSource],
    output: Path | None,
    constraint_path: Path,
    plot: Path | None,
    writes_constraints: bool,
    resume: bool,
) -> None:
    """Reject invalid paths before the oracle is queried."""
    for path in filter(None, [output, to_optional_path(reader.options.bad_rows)]):
        if path.resolve() == constraint_path.resolve():
            raise ValueError(
                f"cannot write {path}: it is the file of constraints; choose another name"
            )
    check_outputs(output, reader.options, sources, [constraint_path], resume=resume)
    input_paths = [source.path for source in sources]
    if writes_constraints:
        check_output_path(constraint_path, input_paths)
        infer_output_format(constraint_path)
    if plot:
        check_figure_path(plot, [*input_paths, constraint_path])


def _sample_stream(
    reader: InputReader, sources: list[InputSource], constraint_path: Path | None, seed: int
) -> _Sample:
    required_ids = (
        read_constrained_ids(constraint_path, reader.options.encoding) if constraint_path else set()
    )
    table, n_total_rows = sample_texts(reader, sources, required_ids, seed)
    return _Sample(table, table.get_texts(["text"]), table.get_ids("id"), n_total_rows)


def _read_all(reader: InputReader, sources: list[InputSource], output: Path | None) -> _Sample:
    if len(sources) > 1:
        raise ValueError(f"there are {len(sources)} files; to learn from several, add --stream")
    columns = reader.get_text_columns(sources[0])
    table = reader.read_table(sources[0], columns)
    check_column_conflicts(table, ["cluster"])
    if output and infer_output_format(output) != "jsonl":
        # This checks the column limits, which the writer would do only after the fit.
        SchemaUnion([table])
    id_column = reader.options.id
    ids = table.get_ids(id_column) if id_column else list(map(str, range(1, len(table) + 1)))
    return _Sample(table, table.get_texts(columns), ids, len(table))


def _open_constraints(
    reader: InputReader, sample: _Sample, path: Path, is_used: bool
) -> ConstraintFile:
    options = reader.options
    max_row_number = None if options.id else sample.n_total_rows
    pairs = ConstraintFile(
        path, sample.table.path, sample.texts, sample.ids, max_row_number, options.encoding
    )
    if is_used:
        pairs.read()
    elif path.exists():
        reader.reporter.log(f"To use the answers in {path}, add --constraints {path}")
    return pairs


def _embed_texts(
    sample: _Sample, pairs: ConstraintFile, n_clusters: int, reporter: Reporter
) -> TextEmbedding:
    def check_text_count(n_texts: int, description: str) -> None:
        if n_texts < (minimum := max(n_clusters, 2)):
            raise ValueError(
                f"{sample.table.path} has {n_texts} text(s) {description}; -k {n_clusters} needs "
                f"at least {minimum}"
            )

    check_text_count(sum(map(has_words, sample.texts)), "with words")
    constrained = {row for pair in pairs.answers for row in pair}
    embedding = TextEmbedding.from_texts(
        sample.texts, n_clusters, constrained=constrained, verbose=reporter.shows_progress
    )
    check_text_count(len(embedding.points), "that share a word")
    return embedding


def _write_all(
    reader: InputReader, table: Table, labels: list[int | None], output: Path | None
) -> None:
    if output is None:
        sys.stdout.buffer.write(TextSerializer().encode_batch((table, {"cluster": labels})))
        return
    write_table(table, output, {"cluster": labels}, escape_formulas=reader.options.escape_formulas)
    reader.reporter.log(f"Wrote {len(table):,} rows to {output}")
