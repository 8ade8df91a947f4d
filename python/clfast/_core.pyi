from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "FEATURES_VERSION",
    "MAX_COLUMNS",
    "MAX_PARSE_LENGTH",
    "MAX_ROW_BYTES",
    "MAX_TAGS",
    "TOKENIZER_VERSION",
    "VERSION",
    "AdaBoostFit",
    "AlignerFit",
    "AlignmentLinks",
    "Analyzer",
    "BalancedEm",
    "BalancedScores",
    "BinarySvmFit",
    "Boilerplate",
    "CallContext",
    "CenterAssignment",
    "CentralMoments",
    "ConstraintGraph",
    "Corpus",
    "Crf",
    "CrfParameters",
    "CrfPrediction",
    "DecorateFit",
    "DelimitedResult",
    "DialectStats",
    "DmvCounts",
    "DuplicateGroups",
    "FastIcaFit",
    "FileLock",
    "FuzzyArtFit",
    "GaussianMoments",
    "Grammar",
    "HmmCounts",
    "HmrfFit",
    "JsonObjectIndex",
    "JsonResult",
    "LassoFit",
    "LeadingRow",
    "LeadingRowsResult",
    "LinearFit",
    "LloydFit",
    "Matrix",
    "MiniBatchFit",
    "MixtureFit",
    "Neighbors",
    "NetworkFit",
    "ParseStatus",
    "PartitionedLloydFit",
    "PcfgCounts",
    "PcfgParses",
    "QLearningFit",
    "RbmFit",
    "RidgeFit",
    "RidgeSolver",
    "RowError",
    "SgdFit",
    "SpreadingFit",
    "Subsample",
    "SupportVectors",
    "Svd",
    "TermCounter",
    "TermSelection",
    "TextLinesResult",
    "TopClasses",
    "TransductiveFit",
    "Tree",
    "ValueIterationResult",
    "Vocabulary",
    "Weighting",
    "WeightsAndBias",
    "Worksheet",
    "align_bitext",
    "apply_affine",
    "apply_rules",
    "apply_weighting",
    "assign_to_centers",
    "balance_scores",
    "build_approximate_graph",
    "compute_background_distribution",
    "compute_center_distances",
    "compute_column_means",
    "compute_column_moments",
    "compute_dmv_counts",
    "compute_gaussian_moments",
    "compute_hmm_counts",
    "compute_leave_one_out_residuals",
    "compute_length_scales",
    "compute_linkage_matrix",
    "compute_network_scores",
    "compute_precision_cholesky",
    "compute_scatter_matrix",
    "compute_squared_distances",
    "compute_squared_mahalanobis",
    "compute_svd",
    "compute_transpose_product",
    "compute_tree_votes",
    "compute_word_signatures",
    "count_document_frequencies",
    "count_features",
    "csr_matrix",
    "decode_json_values",
    "dense_matrix",
    "diffuse_labels",
    "draw_subsample",
    "encode_delimited",
    "encode_json_lines",
    "encode_json_numbers",
    "encode_json_strings",
    "find_duplicates",
    "find_nearest_centers",
    "find_neighbors",
    "find_top_classes",
    "find_tree_leaves",
    "fit_adaboost",
    "fit_aligner",
    "fit_bagging",
    "fit_c45",
    "fit_classifier",
    "fit_combination",
    "fit_crf",
    "fit_decorate",
    "fit_fastica",
    "fit_fuzzy_art",
    "fit_hmrf",
    "fit_lasso",
    "fit_lloyd",
    "fit_lloyd_partitions",
    "fit_logistic_shards",
    "fit_minibatch",
    "fit_mixture",
    "fit_mixture_shards",
    "fit_network",
    "fit_q_learning",
    "fit_rbm",
    "fit_ridge",
    "fit_ripper",
    "fit_sgd",
    "fit_svm",
    "fit_transductive",
    "force_simd_level",
    "generate_artificial_samples",
    "get_json_types",
    "hash_terms",
    "initialize_centers",
    "iterate_values",
    "normalize_words",
    "num_threads",
    "predict_dmv_heads",
    "predict_fuzzy_art",
    "predict_hmm_tags",
    "read_delimited",
    "read_json_array",
    "read_json_lines",
    "read_leading_rows",
    "read_text_lines",
    "read_workbook",
    "score_texts",
    "set_num_threads",
    "simd_level",
    "simd_levels",
    "spread_labels",
    "sum_logistic_shard",
    "sum_mixture_shard",
    "symmetrize_links",
]

type _F32 = NDArray[np.float32]
type _F64 = NDArray[np.float64]
type _I64 = NDArray[np.int64]
type _U32 = NDArray[np.uint32]
type _Floats = NDArray[np.floating[Any]]
type _Packed = tuple[NDArray[np.uint8], _I64]
type _Documents = Corpus | _Packed
type _CsrArrays = tuple[NDArray[Any], NDArray[np.int32], _I64]
type _Sentences = tuple[_U32, NDArray[np.uintp], int]

VERSION: str
TOKENIZER_VERSION: int
MAX_ROW_BYTES: int
MAX_COLUMNS: int
FEATURES_VERSION: int
MAX_TAGS: int
MAX_PARSE_LENGTH: int

@final
class CallContext:
    def __new__(
        cls, max_threads: int | None = None, progress: Callable[[float], object] | None = None
    ) -> Self: ...

def num_threads() -> int: ...
def set_num_threads(threads: int) -> None: ...
def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def force_simd_level(name: str) -> None: ...

@final
class Matrix:
    def get_pattern(self) -> tuple[NDArray[Any], NDArray[Any]]: ...
    def check_underflow(self, context: CallContext) -> None: ...
    def rescale_tiny_rows(self, context: CallContext) -> NDArray[Any] | None: ...

def dense_matrix(context: CallContext, values: _Floats, allows_nan: bool = False) -> Matrix: ...
def csr_matrix(
    context: CallContext,
    values: _Floats,
    pattern: tuple[NDArray[Any], NDArray[Any]],
    shape: tuple[int, int],
    allows_nan: bool = False,
) -> Matrix | None: ...
def apply_affine(
    context: CallContext, x: Matrix, weights: _Floats, bias: _F64, origin: _F64 | None = None
) -> _F64: ...

@final
class TopClasses:
    @property
    def indices(self) -> _U32: ...
    @property
    def probabilities(self) -> _F64: ...

def find_top_classes(context: CallContext, logits: _F64) -> TopClasses: ...
def compute_column_means(context: CallContext, x: Matrix) -> _F64: ...
def compute_squared_distances(context: CallContext, x: Matrix, point: _F64) -> _F64: ...
def count_features(
    context: CallContext,
    x: Matrix,
    labels: NDArray[np.uint32],
    n_classes: int,
    sample_weight: _F64 | None,
    require_non_negative: bool = True,
) -> _F64: ...

@type_check_only
class Batch(Protocol):
    @property
    def matrix(self) -> Matrix: ...
    @property
    def transposed_matrix(self) -> Matrix: ...

@type_check_only
class BalanceSettings(Protocol):
    @property
    def priors(self) -> _F64: ...
    @property
    def damping(self) -> float: ...
    @property
    def n_iterations(self) -> int: ...

@type_check_only
class CombinationPrior(Protocol):
    @property
    def median_weights(self) -> list[float]: ...
    @property
    def log_weight_stds(self) -> list[float]: ...
    @property
    def log_prior_std(self) -> float: ...
    @property
    def bias_std(self) -> float: ...
    @property
    def bias_coupling(self) -> float: ...

@final
class BalancedScores:
    @property
    def responsibilities(self) -> _F32: ...
    @property
    def offsets(self) -> _F64: ...

@final
class WeightsAndBias:
    @property
    def weights(self) -> _Floats: ...
    @property
    def bias(self) -> _F64: ...

def diffuse_labels(
    context: CallContext, graph: Matrix, codes: _I64, n_classes: int, alpha: float, n_steps: int
) -> _F32: ...
def balance_scores(
    context: CallContext, scores: _F32, codes: _I64, settings: BalanceSettings
) -> BalancedScores: ...
def fit_combination(
    context: CallContext,
    *,
    labelled_scores: _F32,
    codes: _U32,
    pool_scores: _F32,
    labelled_fractions: list[float],
    prior: CombinationPrior,
) -> WeightsAndBias: ...

@final
class BalancedEm:
    def __new__(cls, n_features: int, n_classes: int, smoothing: float) -> Self: ...
    def add_counts(self, context: CallContext, batch: Batch, responsibilities: _F32) -> None: ...
    def update_weights(self, context: CallContext) -> None: ...
    def compute_responsibilities(
        self, context: CallContext, batch: Batch, codes: _I64, settings: BalanceSettings | None
    ) -> _F32: ...
    def get_parameters(self) -> WeightsAndBias: ...

@final
class RidgeSolver:
    def __new__(cls, n_features: int, n_classes: int, penalty: float) -> Self: ...
    def add_targets(self, context: CallContext, batch: Batch, targets: _F32) -> None: ...
    def solve(
        self,
        context: CallContext,
        read_batches: Callable[[], Iterable[tuple[Batch, _I64]]],
        n_steps: int,
    ) -> None: ...
    def get_weights(self) -> _F32: ...

@type_check_only
class SgdSettings(TypedDict):
    loss: str
    epsilon: float
    l1: float
    l2: float
    solver: str
    learning_rate: str
    n_steps: float
    clip_norm: float | None
    eta0: float
    power_t: float
    alpha: float
    intercept_rate: float
    max_epochs: int
    tol: float | None
    n_iter_no_change: int
    seed: int | None
    first_step: float
    average_from: float | None

@type_check_only
class ClassTargets(TypedDict):
    labels: _U32
    class_weights: _F64

@type_check_only
class SgdOptimizerState(TypedDict):
    first_moments: _Floats
    second_moments: _Floats
    last_steps: _F64

@final
class SgdFit:
    @property
    def iterate(self) -> tuple[_Floats, _F64]: ...
    @property
    def average(self) -> tuple[_Floats, _F64] | None: ...
    @property
    def optimizer_state(self) -> SgdOptimizerState | None: ...
    @property
    def n_epochs(self) -> int: ...
    @property
    def converged(self) -> bool: ...
    @property
    def restarted(self) -> bool: ...

def fit_sgd(
    context: CallContext,
    x: Matrix,
    targets: _F64 | ClassTargets,
    settings: SgdSettings,
    *,
    sample_weights: _F64 | None = None,
    validation_mask: NDArray[np.bool_] | None = None,
    iterate: tuple[_Floats, _F64] | None = None,
    average: tuple[_Floats, _F64] | None = None,
    optimizer_state: SgdOptimizerState | None = None,
) -> SgdFit: ...

@final
class LinearFit:
    @property
    def weights(self) -> _Floats: ...
    @property
    def intercepts(self) -> _F64: ...
    @property
    def n_iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

@type_check_only
class ElasticNetPenalty(TypedDict):
    l1: float
    l2: float

@type_check_only
class ClassifierSettings(TypedDict):
    loss: str
    penalties: list[ElasticNetPenalty]
    fit_intercept: bool
    intercept_scaling: float | None
    tol: float
    max_iter: int
    seed: int

def fit_classifier(
    context: CallContext,
    x: Matrix,
    targets: ClassTargets,
    sample_weights: _F64,
    settings: ClassifierSettings,
    *,
    initial: tuple[_Floats, _F64] | None = None,
    offsets: _F64 | None = None,
) -> list[LinearFit]: ...

@type_check_only
class RegressionTargets(TypedDict):
    y: _F64
    sample_weights: _F64
    fit_intercept: bool

@final
class RidgeFit:
    @property
    def solution(self) -> LinearFit: ...
    @property
    def rank(self) -> int | None: ...
    @property
    def singular_values(self) -> list[float] | None: ...

@final
class LassoFit:
    @property
    def solution(self) -> LinearFit: ...
    @property
    def duality_gap(self) -> float: ...

def fit_ridge(
    context: CallContext, x: Matrix, targets: RegressionTargets, alpha: float, stopping: Stopping
) -> RidgeFit: ...
def compute_leave_one_out_residuals(
    context: CallContext, x: Matrix, targets: RegressionTargets, alphas: list[float]
) -> _F64: ...
def fit_lasso(
    context: CallContext,
    x: Matrix,
    targets: RegressionTargets,
    penalty: ElasticNetPenalty,
    stopping: Stopping,
    *,
    positive: bool,
    initial_weights: _F64 | None = None,
) -> list[LassoFit]: ...

@type_check_only
class ConvolutionLayer(TypedDict):
    widths: list[int]

@type_check_only
class RecurrentLayer(TypedDict):
    cell: str
    n_directions: int
    pooling: str | None
    truncate: int | None

@type_check_only
class NetworkArchitecture(TypedDict):
    layer_sizes: list[int]
    activation: str
    sequence_layers: list[ConvolutionLayer | RecurrentLayer]

@type_check_only
class NetworkSettings(TypedDict):
    solver: str
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    learning_rate: str
    learning_rate_init: float
    power_t: float
    schedule_length: float
    alpha: float
    dropout: float
    input_dropout: float
    freeze_input_layer: bool
    clip_norm: float | None
    batch_size: int
    max_epochs: int
    max_evaluations: int
    tolerance: float
    n_plateau_epochs: int
    shuffle: bool
    seed: int
    return_moments: bool

@type_check_only
class NetworkState(TypedDict):
    parameters: list[_Floats]
    moments: list[list[_Floats]]
    n_steps: int
    n_samples_seen: float
    first_epoch_loss: float | None

@final
class NetworkFit:
    @property
    def parameters(self) -> list[_Floats]: ...
    @property
    def moments(self) -> list[list[_Floats]]: ...
    @property
    def loss_curve(self) -> list[float]: ...
    @property
    def validation_scores(self) -> list[float]: ...
    @property
    def n_steps(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def fit_network(
    context: CallContext,
    x: Matrix,
    y: _U32 | _F64 | None,
    architecture: NetworkArchitecture,
    settings: NetworkSettings,
    initial_state: NetworkState,
    *,
    output_activation: str,
    sample_weight: _F64 | None,
    validation_mask: NDArray[np.bool_] | None,
    sequence_starts: NDArray[np.uintp] | None = None,
) -> NetworkFit: ...
def compute_network_scores(
    context: CallContext,
    x: Matrix,
    architecture: NetworkArchitecture,
    parameters: list[_Floats],
    sequence_starts: NDArray[np.uintp] | None = None,
) -> _Floats: ...

@type_check_only
class RbmState(TypedDict):
    weights: _Floats
    visible_biases: _Floats
    hidden_biases: _Floats
    chains: _Floats

@final
class RbmFit:
    @property
    def weights(self) -> _Floats: ...
    @property
    def visible_biases(self) -> _Floats: ...
    @property
    def hidden_biases(self) -> _Floats: ...
    @property
    def chains(self) -> _Floats: ...

def fit_rbm(
    context: CallContext,
    x: Matrix,
    initial_state: RbmState,
    *,
    batch_size: int,
    n_epochs: int,
    learning_rate: float,
    seed: int,
) -> RbmFit: ...

@final
class Corpus:
    @staticmethod
    def from_strings[T](documents: list[T]) -> Corpus | None: ...
    @staticmethod
    def from_tokens(documents: Iterable[Iterable[str]]) -> Corpus: ...

@final
class Analyzer:
    def __new__(
        cls,
        *,
        analyzer: str,
        tokenizer: str,
        ngram_range: tuple[int, int],
        lowercase: bool,
        strip_accents: str | None,
        python_word_chars: bytes | None,
        stop_words: _Documents,
        version: int,
    ) -> Self: ...
    def extract_terms(self, context: CallContext, documents: _Documents) -> list[list[str]]: ...
    def normalize_documents(self, context: CallContext, documents: _Documents) -> list[str]: ...

@final
class DuplicateGroups:
    @property
    def exact(self) -> _U32: ...
    @property
    def normalized(self) -> _U32: ...
    @property
    def near(self) -> _U32: ...

def find_duplicates(
    context: CallContext, analyzer: Analyzer, documents: _Documents
) -> DuplicateGroups: ...

@final
class Boilerplate:
    def __new__(
        cls, context: CallContext, analyzer: Analyzer, documents: _Documents, min_documents: int
    ) -> Self: ...
    def is_empty(self) -> bool: ...
    def clean_documents(
        self, context: CallContext, analyzer: Analyzer, documents: _Documents
    ) -> list[str]: ...

@final
class Weighting:
    def __new__(
        cls, *, binary: bool = False, sublinear: bool = False, norm: str | None = None
    ) -> Self: ...

@final
class Vocabulary:
    def __new__(cls, context: CallContext, terms: _Documents) -> Self: ...
    def transform(
        self,
        context: CallContext,
        analyzer: Analyzer,
        documents: _Documents,
        weighting: Weighting,
        idf: _F64 | None,
        dtype: str,
    ) -> _CsrArrays: ...

@final
class TermSelection:
    @property
    def terms(self) -> _Packed: ...
    @property
    def matrix(self) -> _CsrArrays: ...

@final
class TermCounter:
    def __new__(cls) -> Self: ...
    @property
    def n_documents(self) -> int: ...
    def add_documents(
        self, context: CallContext, analyzer: Analyzer, documents: _Documents
    ) -> None: ...
    def merge_vocabularies(self, context: CallContext) -> _U32: ...
    def count_occurrences(self, context: CallContext) -> _I64: ...
    def select_terms(
        self,
        context: CallContext,
        term_indices: _I64,
        weighting: Weighting,
        idf: _F64 | None,
        dtype: str,
    ) -> TermSelection: ...

def count_document_frequencies(context: CallContext, counts: Matrix) -> _I64: ...
def apply_weighting(
    context: CallContext, counts: Matrix, weighting: Weighting, idf: _F64 | None
) -> _Floats: ...
def hash_terms(
    context: CallContext,
    analyzer: Analyzer,
    documents: _Documents,
    n_features: int,
    alternate_sign: bool,
    weighting: Weighting,
    dtype: str,
) -> _CsrArrays: ...

@type_check_only
class WeightedFeatures(TypedDict):
    analyzer: Analyzer
    vocabulary: Vocabulary
    weighting: Weighting
    idf: _F64 | None
    weights: _F32

def score_texts(
    context: CallContext,
    feature_sets: Sequence[WeightedFeatures],
    bias: _F64,
    documents: _Documents,
) -> _F64: ...

@type_check_only
class DistortionSettings(TypedDict):
    distortion: str
    background: _F64 | None
    metric: _F64 | None

@type_check_only
class LloydSettings(TypedDict):
    n_clusters: int
    max_iter: int
    tol: float
    seed: int
    spherical: bool
    strategy: str

@type_check_only
class MiniBatchSettings(TypedDict):
    batch_size: int | None
    max_steps: int
    tol: float
    max_no_improvement: int | None
    reassignment_ratio: float
    seed: int

@type_check_only
class HmrfSettings(TypedDict):
    n_clusters: int
    max_iter: int
    tol: float
    seed: int
    learn_metric: bool

@type_check_only
class MiniBatchState(TypedDict):
    centers: _Floats
    center_weights: _F64
    n_samples_since_reassignment: int

@type_check_only
class PairConstraints(TypedDict):
    pairs: _U32
    weights: _F64

@type_check_only
class ClusterStatistics(TypedDict):
    sums: _F64
    sizes: list[int]

@type_check_only
class FarthestSamples(TypedDict):
    values: _F64
    labels: list[int]

@type_check_only
class KMeansPartitions(Protocol):
    def compute_statistics(self, centers: _Floats, /) -> ClusterStatistics: ...
    def find_farthest_samples(self, centers: _Floats, /) -> FarthestSamples: ...

@final
class ConstraintGraph:
    def __new__(
        cls,
        context: CallContext,
        n_samples: int,
        must_link: PairConstraints,
        cannot_link: PairConstraints,
    ) -> Self: ...
    @property
    def n_contradictions(self) -> int: ...
    @property
    def contradiction_path(self) -> list[int]: ...

@final
class LloydFit:
    @property
    def centers(self) -> _Floats: ...
    @property
    def labels(self) -> _U32: ...
    @property
    def inertia(self) -> float: ...
    @property
    def n_iterations(self) -> int: ...

@final
class PartitionedLloydFit:
    @property
    def centers(self) -> _Floats: ...
    @property
    def n_iterations(self) -> int: ...

@final
class MiniBatchFit:
    @property
    def centers(self) -> _Floats: ...
    @property
    def center_weights(self) -> _F64: ...
    @property
    def n_samples_since_reassignment(self) -> int: ...
    @property
    def n_steps(self) -> int: ...

@final
class HmrfFit:
    @property
    def centers(self) -> _Floats: ...
    @property
    def labels(self) -> _U32: ...
    @property
    def inertia(self) -> float: ...
    @property
    def objective(self) -> float: ...
    @property
    def n_iterations(self) -> int: ...
    @property
    def metric(self) -> _F64 | None: ...

@final
class CenterAssignment:
    @property
    def labels(self) -> _U32: ...
    @property
    def distortions(self) -> _F64: ...

def fit_lloyd(
    context: CallContext,
    x: Matrix,
    init: str | _Floats,
    settings: LloydSettings,
    sample_weight: _F64 | None,
) -> LloydFit: ...
def fit_lloyd_partitions(
    context: CallContext,
    partitions: KMeansPartitions,
    centers: _Floats,
    max_iter: int,
    shift_tolerance: float,
) -> PartitionedLloydFit: ...
def initialize_centers(
    context: CallContext,
    x: Matrix,
    method: str,
    n_clusters: int,
    seed: int,
    sample_weight: _F64 | None,
) -> _Floats: ...
def fit_minibatch(
    context: CallContext,
    x: Matrix,
    state: MiniBatchState,
    settings: MiniBatchSettings,
    sample_weight: _F64 | None,
) -> MiniBatchFit: ...
def find_nearest_centers(
    context: CallContext, x: Matrix, centers: _Floats, distortion: DistortionSettings
) -> _U32: ...
def assign_to_centers(
    context: CallContext, x: Matrix, centers: _Floats, distortion: DistortionSettings
) -> CenterAssignment: ...
def compute_center_distances(
    context: CallContext, x: Matrix, centers: _Floats, distortion: DistortionSettings
) -> _Floats: ...
def compute_background_distribution(context: CallContext, x: Matrix) -> _F64: ...
def fit_hmrf(
    context: CallContext,
    x: Matrix,
    constraints: ConstraintGraph,
    init: str | _Floats,
    distortion: DistortionSettings,
    settings: HmrfSettings,
) -> HmrfFit: ...

@type_check_only
class SvdSettings(TypedDict):
    n_components: int
    variance_ratio: float | None
    center: bool
    solver: str
    tol: float
    relaxed_tol: float
    seed: int

@final
class Svd:
    @property
    def singular_values(self) -> _F64: ...
    @property
    def right_vectors(self) -> NDArray[np.floating]: ...
    @property
    def mean(self) -> _F64: ...
    @property
    def sum_of_squares(self) -> float: ...

def compute_svd(
    context: CallContext, x: Matrix, settings: SvdSettings, row_scales: _F64 | None = None
) -> Svd: ...

@type_check_only
class TreeArrays(TypedDict):
    node_type: NDArray[np.uint8]
    feature: _U32
    n_entries: _U32
    split_value: _F64
    threshold: _F64
    missing_fraction: _F64
    weight: _F64
    impurity_decrease: _F64
    leaf_class: _U32
    leaf_probability: _F64

@final
class Tree:
    def __new__(cls, n_features: int, n_classes: int, arrays: TreeArrays) -> Self: ...
    def to_arrays(self) -> TreeArrays: ...
    @property
    def node_count(self) -> int: ...
    @property
    def n_leaves(self) -> int: ...
    @property
    def max_depth(self) -> int: ...

@type_check_only
class WeightedLabels(TypedDict):
    labels: _U32
    n_classes: int
    weights: _F64

@type_check_only
class C45Settings(TypedDict):
    min_weight: float
    prune: bool
    confidence: float
    z_score: float
    subtree_raising: bool

@type_check_only
class CartSettings(TypedDict):
    use_gini: bool
    max_features: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    balance_classes: bool

def fit_c45(
    context: CallContext,
    x: Matrix,
    n_categories: Sequence[int],
    targets: WeightedLabels,
    settings: C45Settings,
) -> Tree: ...
def compute_tree_votes(
    context: CallContext, trees: Sequence[Tree], x: Matrix, weights: _F64 | None
) -> _F64: ...
def find_tree_leaves(context: CallContext, trees: Sequence[Tree], x: Matrix) -> _I64: ...

@type_check_only
class TreeLearner(TypedDict):
    x: Matrix
    n_categories: Sequence[int]
    settings: C45Settings | CartSettings

type _ArtificialSamples = _F64 | tuple[_F64, _I64, _I64]

@type_check_only
class Learner(Protocol):
    def fit(
        self,
        labels: _U32,
        weights: _F64,
        weights_are_counts: bool,
        features: _U32 | None,
        artificial: _ArtificialSamples | None,
        seed: int,
    ) -> object: ...
    def predict_proba(self, members: list[Any], artificial: _ArtificialSamples | None) -> _F64: ...

@type_check_only
class BaggingSettings(TypedDict):
    max_samples: int
    bootstrap: bool
    max_features: int
    n_features: int
    bootstrap_features: bool
    seed: int

@type_check_only
class DecorateSettings(TypedDict):
    n_estimators: int
    max_trials: int
    n_artificial: int
    seed: int

@final
class Subsample:
    @property
    def weights(self) -> _F64: ...
    @property
    def features(self) -> _U32 | None: ...

@final
class AdaBoostFit:
    @property
    def members(self) -> list[object]: ...
    @property
    def error_rates(self) -> _F64: ...
    @property
    def vote_weights(self) -> _F64: ...

@final
class DecorateFit:
    @property
    def members(self) -> list[object]: ...
    @property
    def n_trials(self) -> int: ...

def fit_bagging(
    context: CallContext,
    learner: TreeLearner | Learner,
    targets: WeightedLabels,
    settings: BaggingSettings,
    start: int,
    stop: int,
) -> list[object]: ...
def draw_subsample(
    context: CallContext, weights: _F64, settings: BaggingSettings, member_index: int
) -> Subsample: ...
def fit_adaboost(
    context: CallContext,
    learner: TreeLearner | Learner,
    targets: WeightedLabels,
    n_estimators: int,
    seed: int,
) -> AdaBoostFit: ...
def fit_decorate(
    context: CallContext,
    learner: TreeLearner | Learner,
    targets: WeightedLabels,
    x: Matrix,
    n_categories: Sequence[int],
    settings: DecorateSettings,
) -> DecorateFit: ...
def generate_artificial_samples(
    context: CallContext, x: Matrix, n_categories: Sequence[int], n_samples: int, seed: int
) -> _ArtificialSamples: ...

type _Graph = tuple[_F64, _I64, _I64]

@final
class Neighbors:
    @property
    def distances(self) -> NDArray[np.float64]: ...
    @property
    def indices(self) -> NDArray[np.int64]: ...
    @property
    def indptr(self) -> NDArray[np.int64]: ...

def find_neighbors(
    context: CallContext,
    x: Matrix,
    queries: Matrix | None,
    is_cosine: bool,
    n_neighbors: int,
    radius: float,
) -> Neighbors: ...
def build_approximate_graph(
    context: CallContext, x: Matrix, is_cosine: bool, n_neighbors: int, seed: int
) -> Neighbors: ...

@type_check_only
class Stopping(TypedDict):
    tolerance: float
    max_iterations: int

@final
class SpreadingFit:
    @property
    def distributions(self) -> _F64: ...
    @property
    def n_iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def spread_labels(
    context: CallContext,
    graph: Matrix,
    labels: _I64,
    n_classes: int,
    alpha: float,
    stopping: Stopping,
) -> SpreadingFit: ...

@type_check_only
class MixtureSettings(TypedDict):
    n_classes: int
    components_per_class: int
    alpha: float
    document_length: float | None
    seed: int
    unlabelled_weights: Sequence[float]
    stopping: Stopping

@final
class MixtureFit:
    @property
    def feature_log_probs(self) -> _F64: ...
    @property
    def component_log_priors(self) -> _F64: ...
    @property
    def unlabelled_weight(self) -> float: ...
    @property
    def objectives(self) -> list[float]: ...
    @property
    def converged(self) -> bool: ...

@type_check_only
class MixtureParameters(TypedDict):
    feature_log_probs: _F64
    component_log_priors: _F64

@type_check_only
class MixtureStatistics(TypedDict):
    feature_counts: _F64
    component_counts: _F64

@type_check_only
class MixtureQuery(TypedDict):
    unlabelled_weight: float
    parameters: MixtureParameters | None
    totals: MixtureStatistics | None

@type_check_only
class MixtureSums(MixtureStatistics):
    log_likelihood: float
    n_correct: int

def compute_length_scales(
    context: CallContext, x: Matrix, document_length: float | None
) -> _F64: ...
def fit_mixture(
    context: CallContext, x: Matrix, labels: _I64, settings: MixtureSettings
) -> MixtureFit: ...
def fit_mixture_shards(
    context: CallContext,
    sum_shards: Callable[[MixtureQuery], MixtureSums],
    settings: MixtureSettings,
    *,
    n_labelled: int,
    n_unlabelled: int,
) -> MixtureFit: ...
def sum_mixture_shard(
    context: CallContext,
    x: Matrix,
    labels: _I64,
    n_preceding_labelled: int,
    settings: MixtureSettings,
    query: MixtureQuery,
) -> MixtureSums: ...

@type_check_only
class TransductiveSettings(TypedDict):
    alpha: float
    unlabelled_weight: float
    class_priors: list[float]
    max_switches: int
    seed: int

@final
class TransductiveFit:
    @property
    def weights(self) -> _F64: ...
    @property
    def n_epochs(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def fit_transductive(
    context: CallContext,
    x: Matrix,
    labels: _I64,
    settings: TransductiveSettings,
    stopping: Stopping,
) -> list[TransductiveFit]: ...

@final
class CentralMoments:
    @property
    def mean(self) -> _F64: ...
    @property
    def scatter(self) -> _F64: ...

@type_check_only
class ShardSums(TypedDict):
    loss: float
    curvature: float
    derivative: _F64

@type_check_only
class ShardStatistics(TypedDict):
    n_outputs: int
    total_weight: float
    origin: _F64
    scatter: _F64

def compute_column_moments(
    context: CallContext, x: Matrix, sample_weights: _F64
) -> CentralMoments: ...
def compute_scatter_matrix(context: CallContext, x: Matrix) -> CentralMoments: ...
def compute_transpose_product(context: CallContext, x: Matrix, rhs: _F64) -> _F64: ...
def sum_logistic_shard(
    context: CallContext,
    x: Matrix,
    labels: _U32,
    n_classes: int,
    sample_weights: _F64,
    parameters: _F64,
    vector: _F64 | None,
) -> ShardSums: ...
def fit_logistic_shards(
    context: CallContext,
    sum_shards: Callable[[_F64, _F64 | None], ShardSums],
    statistics: ShardStatistics,
    initial_parameters: _F64 | None,
    l2: float,
    stopping: Stopping,
) -> LinearFit: ...

@type_check_only
class InputBlock(Protocol):
    @property
    def data(self) -> bytes: ...
    @property
    def is_last(self) -> bool: ...
    @property
    def line_number(self) -> int: ...
    @property
    def is_skipping_line(self) -> bool: ...

@final
class RowError:
    @property
    def line_number(self) -> int: ...
    @property
    def row(self) -> bytes: ...
    @property
    def message(self) -> str | None: ...

@final
class ParseStatus:
    @property
    def n_bytes(self) -> int: ...
    @property
    def next_line_number(self) -> int: ...
    @property
    def is_skipping_line(self) -> bool: ...
    @property
    def checksum(self) -> int: ...
    @property
    def line_numbers(self) -> _I64: ...
    @property
    def errors(self) -> list[RowError]: ...

@final
class TextLinesResult:
    @property
    def status(self) -> ParseStatus: ...
    @property
    def texts(self) -> _Packed: ...
    @property
    def labels(self) -> _Packed: ...

@final
class LeadingRow:
    @property
    def fields(self) -> list[str]: ...
    @property
    def next_offset(self) -> int: ...
    @property
    def next_line_number(self) -> int: ...

@final
class LeadingRowsResult:
    @property
    def status(self) -> ParseStatus: ...
    @property
    def rows(self) -> list[LeadingRow]: ...

@final
class DialectStats:
    @property
    def n_quoted_rows(self) -> int: ...
    @property
    def n_misquoted_rows(self) -> int: ...
    @property
    def n_short_rows(self) -> int: ...
    @property
    def n_long_rows(self) -> int: ...

@final
class DelimitedResult:
    @property
    def status(self) -> ParseStatus: ...
    @property
    def columns(self) -> list[_Packed]: ...
    @property
    def stats(self) -> DialectStats: ...

@final
class JsonObjectIndex:
    def __new__(cls, rows: _Packed) -> Self: ...
    def get_keys(self) -> list[bytes]: ...
    def build_column(self, rows: _Packed, key_ids: list[int]) -> _Packed | None: ...

@final
class JsonResult:
    @property
    def status(self) -> ParseStatus: ...
    @property
    def rows(self) -> _Packed: ...
    @property
    def index(self) -> JsonObjectIndex: ...
    @property
    def is_in_array(self) -> bool: ...

@final
class Worksheet:
    @property
    def name(self) -> str: ...
    @property
    def rows(self) -> _U32: ...
    @property
    def columns(self) -> _U32: ...
    @property
    def values(self) -> _Packed: ...

@final
class FileLock:
    @staticmethod
    def try_acquire(path: Path) -> FileLock | None: ...
    def release(self) -> None: ...

@type_check_only
class DelimitedSettings(TypedDict):
    delimiter: str
    has_quoting: bool
    skip_initial_space: bool
    multiline_policy: str
    header: list[str]
    min_fields: int

def read_text_lines(block: InputBlock, require_single_label: bool) -> TextLinesResult: ...
def read_json_lines(block: InputBlock) -> JsonResult: ...
def read_json_array(block: InputBlock, is_in_array: bool) -> JsonResult: ...
def read_workbook(
    data: bytes, sheet_name: str | None, max_bytes: int
) -> list[Worksheet] | None: ...
def read_leading_rows(block: InputBlock, delimiter: str, max_rows: int) -> LeadingRowsResult: ...
def read_delimited(block: InputBlock, settings: DelimitedSettings) -> DelimitedResult: ...
def get_json_types(values: _Documents) -> NDArray[np.uint8]: ...
def decode_json_values(values: _Documents, keep_surrogate_escapes: bool) -> _Packed: ...
def encode_json_strings(texts: _Documents) -> _Packed: ...
def encode_json_numbers(values: _F64) -> _Packed: ...
def encode_json_lines(
    objects: _Documents | None, members: Sequence[tuple[bytes, _Documents]]
) -> NDArray[np.uint8]: ...
def encode_delimited(
    columns: Sequence[_Documents], delimiter: str, escape_formulas: bool
) -> NDArray[np.uint8]: ...
def normalize_words(context: CallContext, words: _Documents, lowercase: bool) -> list[str]: ...

@type_check_only
class CrfSettings(TypedDict):
    n_epochs: int
    n_members: int
    learning_rate: float
    dropout: float
    word_dropout: float
    seed: int

@type_check_only
class AllowedTagArrays(TypedDict):
    set_indices: _U32
    tag_sets: NDArray[np.bool_]

@final
class CrfParameters:
    @property
    def feature_keys(self) -> NDArray[np.uint64]: ...
    @property
    def weights(self) -> _F32: ...
    @property
    def transitions(self) -> _F32: ...

def fit_crf(
    context: CallContext,
    sentences: _Sentences,
    words: _Documents,
    allowed_tags: AllowedTagArrays,
    sample_weight: _F64,
    settings: CrfSettings,
) -> CrfParameters: ...

@final
class CrfPrediction:
    @property
    def tags(self) -> _U32: ...
    @property
    def marginals(self) -> _F32: ...

@final
class Crf:
    def __new__(
        cls, feature_keys: NDArray[np.uint64], weights: _F32, transitions: _F32
    ) -> Self: ...
    def predict(
        self, context: CallContext, sentences: _Sentences, words: _Documents, with_marginals: bool
    ) -> CrfPrediction: ...

@final
class HmmCounts:
    @property
    def emission_counts(self) -> _F64: ...
    @property
    def transition_counts(self) -> _F64: ...
    @property
    def log_likelihood(self) -> float: ...

def compute_word_signatures(context: CallContext, words: _Documents) -> NDArray[np.uint64]: ...
def predict_hmm_tags(
    context: CallContext, sentences: _Sentences, emissions: _F64, transitions: _F64
) -> _U32: ...
def compute_hmm_counts(
    context: CallContext,
    sentences: _Sentences,
    emissions: _F64,
    transitions: _F64,
    allowed_tags: AllowedTagArrays,
    sample_weight: _F64,
) -> HmmCounts: ...

@type_check_only
class BitextArrays(TypedDict):
    source: _Sentences
    target: _Sentences
    identical_words: _U32

@type_check_only
class AlignerSettings(TypedDict):
    model: str
    agreement: bool
    alpha: float
    identical_word_count: float
    null_probability: float
    tension: float
    max_length: int

@type_check_only
class AlignerArrays(TypedDict):
    row_offsets: NDArray[np.uintp]
    target_ids: _U32
    pair_counts: _F32
    source_totals: _F32
    target_totals: _F32
    jump_weights: _F32

@type_check_only
class WordIdMaps(TypedDict):
    source: _U32
    target: _U32

@final
class AlignerFit:
    @property
    def arrays(self) -> AlignerArrays: ...
    @property
    def log_likelihoods(self) -> _F64: ...

@final
class AlignmentLinks:
    @property
    def positions(self) -> _U32: ...
    @property
    def probabilities(self) -> _F32: ...
    @property
    def link_counts(self) -> _U32: ...

def fit_aligner(
    context: CallContext, bitext: BitextArrays, settings: AlignerSettings, n_iter: int
) -> AlignerFit: ...
def align_bitext(
    context: CallContext,
    bitext: BitextArrays,
    id_maps: WordIdMaps,
    arrays: AlignerArrays,
    settings: AlignerSettings,
    method: str,
    threshold: float,
) -> AlignmentLinks: ...
def symmetrize_links(
    forward: Sequence[tuple[int, int]], reverse: Sequence[tuple[int, int]], method: str
) -> list[tuple[int, int]]: ...

@final
class PcfgParses:
    @property
    def trees(self) -> list[list[int]]: ...
    @property
    def log_probabilities(self) -> _F64: ...

@final
class PcfgCounts:
    @property
    def rule_counts(self) -> _F64: ...
    @property
    def emission_counts(self) -> _F64: ...
    @property
    def log_likelihoods(self) -> _F64: ...

@final
class Grammar:
    def __new__(
        cls, context: CallContext, rules: _U32, probabilities: _F64, n_tags: int, n_symbols: int
    ) -> Self: ...
    def parse_sentences(
        self, context: CallContext, sentences: _Sentences, emissions: _F64, max_length: int
    ) -> PcfgParses: ...
    def compute_expected_counts(
        self, context: CallContext, sentences: _Sentences, emissions: _F64, max_length: int
    ) -> PcfgCounts: ...

@type_check_only
class DmvProbabilities(TypedDict):
    root: _F64
    attachment: _F64
    decision: _F64

@final
class DmvCounts:
    @property
    def root_counts(self) -> _F64: ...
    @property
    def attachment_counts(self) -> _F64: ...
    @property
    def decision_counts(self) -> _F64: ...
    @property
    def log_likelihoods(self) -> _F64: ...

def compute_dmv_counts(
    context: CallContext,
    sentences: _Sentences,
    probabilities: DmvProbabilities,
    max_length: int,
    is_harmonic: bool,
) -> DmvCounts: ...
def predict_dmv_heads(
    context: CallContext, sentences: _Sentences, probabilities: DmvProbabilities, max_length: int
) -> NDArray[np.int32]: ...

type _Rules = list[list[tuple[int, str, float]]]

@type_check_only
class KernelSettings(TypedDict):
    kernel: str
    gamma: float
    coef0: float
    degree: int

@type_check_only
class SvmSettings(TypedDict):
    tolerance: float
    max_iterations: int
    cache_bytes: int

@final
class BinarySvmFit:
    @property
    def support(self) -> _I64: ...
    @property
    def dual_coefficients(self) -> _F64: ...
    @property
    def intercept(self) -> float: ...
    @property
    def n_iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def fit_svm(
    context: CallContext,
    x: Matrix,
    labels: _U32,
    n_classes: int,
    costs: _F64,
    kernel: KernelSettings,
    settings: SvmSettings,
) -> list[BinarySvmFit]: ...

@final
class SupportVectors:
    def __new__(cls, context: CallContext, x: Matrix, kernel: KernelSettings) -> Self: ...
    def compute_decision_values(
        self,
        context: CallContext,
        x: Matrix,
        n_support: list[int],
        dual_coefficients: _F64,
        intercepts: _F64,
        is_pairwise: bool,
    ) -> _F64: ...

@final
class GaussianMoments:
    @property
    def total_weights(self) -> _F64: ...
    @property
    def means(self) -> _F64: ...
    @property
    def scatters(self) -> _F64: ...

def compute_gaussian_moments(
    context: CallContext, x: Matrix, responsibilities: _F64, is_full: bool
) -> GaussianMoments: ...
def compute_precision_cholesky(context: CallContext, covariances: _F64) -> _F64: ...
def compute_squared_mahalanobis(
    context: CallContext, x: Matrix, means: _F64, precision_cholesky: _F64
) -> _F64: ...
def compute_linkage_matrix(context: CallContext, x: Matrix, metric: str, linkage: str) -> _F64: ...

@type_check_only
class FuzzyArtModel(TypedDict):
    feature_minima: _F64
    feature_ranges: _F64
    weights: _F64
    alpha: float

@final
class FuzzyArtFit:
    @property
    def labels(self) -> _U32: ...
    @property
    def weights(self) -> _F64: ...

def fit_fuzzy_art(
    context: CallContext, x: Matrix, model: FuzzyArtModel, vigilance: float, learning_rate: float
) -> FuzzyArtFit: ...
def predict_fuzzy_art(context: CallContext, x: Matrix, model: FuzzyArtModel) -> _U32: ...

@type_check_only
class FastIcaSettings(TypedDict):
    fun: str
    alpha: float
    is_parallel: bool
    max_iter: int
    tol: float

@final
class FastIcaFit:
    @property
    def unmixing(self) -> _F64: ...
    @property
    def n_iter(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def fit_fastica(
    context: CallContext, x: Matrix, w_init: _F64, settings: FastIcaSettings
) -> FastIcaFit: ...

@type_check_only
class RipperSettings(TypedDict):
    min_weight: float
    n_revisions: int
    seed: int

def fit_ripper(
    context: CallContext,
    x: Matrix,
    n_categories: Sequence[int],
    labels: _U32,
    weights: _F64,
    settings: RipperSettings,
) -> _Rules: ...
def apply_rules(context: CallContext, x: Matrix, rules: _Rules) -> _U32: ...

@final
class ValueIterationResult:
    @property
    def q_values(self) -> _F64: ...
    @property
    def n_iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

def iterate_values(
    context: CallContext,
    transitions: Matrix,
    rewards: _F64,
    initial_values: _F64,
    discount: float,
    stopping: Stopping,
) -> ValueIterationResult: ...

@type_check_only
class Environment(Protocol):
    def reset(self) -> int: ...
    # Returns the next state (None after termination), the reward, and whether it was truncated.
    def step(self, action: int, /) -> tuple[int | None, float, bool]: ...

@type_check_only
class QLearningSettings(TypedDict):
    n_states: int
    n_actions: int
    n_steps: int
    max_episode_steps: int
    discount: float
    epsilon: float
    learning_rate: float | None
    seed: int

@final
class QLearningFit:
    @property
    def q_values(self) -> _F64: ...
    @property
    def visit_counts(self) -> _F64: ...
    @property
    def episode_returns(self) -> _F64: ...

def fit_q_learning(
    context: CallContext,
    environment: Environment | tuple[Matrix, _F64],
    settings: QLearningSettings,
) -> QLearningFit: ...
