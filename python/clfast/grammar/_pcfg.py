"""The probabilistic context-free grammar."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import ClassVar, Self

import numpy as np

from clfast import _core
from clfast._base import Estimator, check_is_fitted, draw_seed, rollback_on_error
from clfast._nlp.emission_model import ALPHA, EmissionModel, normalize_counts
from clfast._nlp.parse_tree import Tree, escape_token
from clfast._nlp.sentences import Sentences, as_ordered_iterable
from clfast._utils.convergence import iterate_until_converged
from clfast._utils.param_validation import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    STRING,
    IntegerRange,
    ListOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, RandomStateLike, SentencesLike, StateDict
from clfast.grammar._flat_trees import MAX_LENGTH, warn_about_flat_trees
from clfast.grammar._metrics import bracket_scores
from clfast.grammar._treebank import (
    PHRASE,
    TAG,
    GrammarCounts,
    check_trees,
    count_rules,
    enumerate_rules,
)

#: The defaults of `max_iter`, with and without training trees.
_SEMI_SUPERVISED_MAX_ITER = 1
_UNSUPERVISED_MAX_ITER = 50
#: A lower bound that prevents log(0) and division by zero.
_MIN_POSITIVE = 1e-300

_DOCSTRING_ENTRIES = {
    "sentences": """
        sentences : iterable of list of str
            The words of each sentence.""",
}


class PCFG(Estimator):
    """Probabilistic context-free grammar, estimated from a treebank, raw sentences or both.

    Parameters
    ----------
    vertical : int, default=2
        Order of vertical Markovization: the number of labels in a phrase's symbol, starting with
        its label and its parent's.
    horizontal : int or None, default=1
        Order of horizontal Markovization: the number of preceding siblings in the intermediate
        symbols of a binarized rule. None retains all, so that `PCFG(vertical=1, horizontal=None)`
        is the unannotated treebank grammar.
    alpha : float, default=0.3
        Pseudo-count of each word, distributed among the tags by its orthographic features.
    source_weight : float, default=0.2
        Weight of each tree in the `source` argument of `fit`.
    max_iter : int or None, default=None
        Maximum number of inside-outside iterations, which run only on raw sentences. None is 1 if
        there are trees, and otherwise 50.
    tol : float, default=1e-6
        Inside-outside stops when the relative increase of the objective is less than `tol`.
    unlabelled_weight : float, default=0.1
        Weight of a raw sentence relative to a tree.
    n_tags : int, default=16
        Number of tags of the randomly initialized grammar that is used if there are no trees.
    n_phrases : int, default=8
        Number of phrase symbols of that grammar.
    max_length : int, default=150
        Maximum number of words in a sentence. Inside-outside skips a longer sentence, and `parse`
        returns a flat tree for it.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    symbols_ : list of str
        The tags, the start symbol, and then the other nonterminals. The intermediate symbols of
        binarized rules begin with @.
    tags_ : list of str
        The tags, which are the first items of `symbols_`.
    rules_ : ndarray of shape (n_rules, 3)
        The parent and two children of each rule, as indices into `symbols_`. The second child of a
        unary rule is `len(symbols_)`.
    probabilities_ : ndarray of shape (n_rules,)
        Probability of each rule given its parent.
    objectives_ : ndarray of shape (n_iter,)
        Log-likelihood plus log-prior before each iteration. It is non-decreasing.
    n_skipped_ : int
        Number of raw sentences that were longer than `max_length` or had no parse.

    Examples
    --------
    >>> from clfast.grammar import PCFG, Tree
    >>> subject = Tree("NP", (Tree("D", ("the",)), Tree("N", ("dog",))))
    >>> grammar = PCFG().fit([Tree("S", (subject, Tree("V", ("barks",))))])
    >>> print(grammar.predict([["the", "cat", "naps"]])[0])
    (S (NP (D the) (N cat)) (V naps))
    """

    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "vertical": IntegerRange(1, 4),
        "horizontal": NONE | IntegerRange(0),
        "alpha": ALPHA,
        "source_weight": RealRange(0, 1e6),
        "max_iter": NONE | IntegerRange(0),
        "tol": RealRange(0),
        "unlabelled_weight": RealRange(1e-6, 1e6),
        "n_tags": IntegerRange(1, 200),
        "n_phrases": IntegerRange(1, 100),
        "max_length": MAX_LENGTH,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        vertical: int = 2,
        horizontal: int | None = 1,
        alpha: float = 0.3,
        source_weight: float = 0.2,
        max_iter: int | None = None,
        tol: float = 1e-6,
        unlabelled_weight: float = 0.1,
        n_tags: int = 16,
        n_phrases: int = 8,
        max_length: int = 150,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.vertical = vertical
        self.horizontal = horizontal
        self.alpha = alpha
        self.source_weight = source_weight
        self.max_iter = max_iter
        self.tol = tol
        self.unlabelled_weight = unlabelled_weight
        self.n_tags = n_tags
        self.n_phrases = n_phrases
        self.max_length = max_length
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rules_")

    @rollback_on_error
    def fit(
        self, trees: Iterable[Tree | Iterable[str]], y: None = None, *, source: Iterable[Tree] = ()
    ) -> Self:
        """Fit the grammar by counting rules in trees, and by inside-outside on raw sentences.

        Parameters
        ----------
        trees : iterable of Tree or list of str
            Each item is a tree, or the words of a raw sentence.
        y : None, default=None
            Must be None. Present for compatibility with scikit-learn.
        source : iterable of Tree, default=()
            Trees of another domain, whose counts are added with the weight `source_weight`.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        items = list(as_ordered_iterable(trees, "trees"))
        source_trees = list(as_ordered_iterable(source, "source"))
        if y is not None:
            raise TypeError(f"y has type {type(y).__name__}; it must be None")
        check_trees(source_trees, "source", TypeError)
        weighted_trees = [(item, 1.0) for item in items if isinstance(item, Tree)]
        weighted_trees += [(tree, self.source_weight) for tree in source_trees]
        # Trees become empty sentences, so that the indices in error messages refer to `trees`.
        raw_sentences = Sentences.from_iterable(
            [() if isinstance(item, Tree) else item for item in items], "trees"
        )
        raw_sentences = raw_sentences.select(raw_sentences.lengths > 0)
        counts = count_rules(weighted_trees, self.vertical, self.horizontal)
        if not counts.emission_counts:
            if not len(raw_sentences):
                raise ValueError("trees contains no words; fit needs a non-empty tree or sentence")
            counts = enumerate_rules(self.n_tags, self.n_phrases)
        self.symbols_ = list(map(str, counts.symbols))
        self._labels = [
            symbol.label if symbol.symbol_type in (TAG, PHRASE) else None
            for symbol in counts.symbols
        ]
        self.tags_ = [symbol.label for symbol in counts.symbols if symbol.symbol_type == TAG]
        self.rules_ = counts.rules
        self._unescapes_brackets = True
        self._estimate_probabilities(counts, raw_sentences)
        self._grammar: _core.Grammar | None = None
        return self

    def _merge_vocabularies(
        self, counts: GrammarCounts, raw_sentences: Sentences
    ) -> tuple[Sentences, Float64Array]:
        """Return `raw_sentences` and the treebank's emission counts, over one vocabulary."""
        treebank_words = [word for word, _ in counts.emission_counts]
        merged = self._normalize_words(
            Sentences.from_iterable([raw_sentences.words, treebank_words])
        )
        emission_counts = np.zeros((len(merged.words), len(self.tags_)))
        if treebank_words:
            word_ids = merged.ids[merged.offsets[1] :]
            tag_indices = np.array([tag_index for _, tag_index in counts.emission_counts])
            np.add.at(
                emission_counts, (word_ids, tag_indices), list(counts.emission_counts.values())
            )
        sentences = Sentences(merged.words, merged.ids[raw_sentences.ids], raw_sentences.offsets)
        return sentences, emission_counts

    def _draw_initial_counts(self, sentences: Sentences) -> tuple[Float64Array, Float64Array]:
        """Draw random rule and emission counts, since EM does not break ties between symbols."""
        generator = np.random.default_rng(draw_seed(self.random_state))
        rule_counts = generator.exponential(size=len(self.rules_)) ** 2
        n_words = len(sentences.words)
        word_counts = np.bincount(sentences.ids, minlength=n_words)[:, None]
        tag_probabilities = normalize_counts(generator.exponential(size=(n_words, len(self.tags_))))
        return rule_counts, word_counts * tag_probabilities

    def _estimate_probabilities(self, counts: GrammarCounts, raw_sentences: Sentences) -> None:
        """Estimate the rule and emission probabilities, by inside-outside from `counts`."""
        sentences, observed_counts = self._merge_vocabularies(counts, raw_sentences)
        words = sentences.words
        prior_counts = EmissionModel(words, observed_counts, self.alpha).compute_prior_counts(words)
        has_trees = bool(counts.emission_counts)
        if has_trees:
            rule_counts = counts.rule_counts
            emission_counts = observed_counts
            sentence_weight = self.unlabelled_weight
            default_max_iter = _SEMI_SUPERVISED_MAX_ITER
        else:
            rule_counts, emission_counts = self._draw_initial_counts(sentences)
            sentence_weight = 1.0
            default_max_iter = _UNSUPERVISED_MAX_ITER
        max_iter = default_max_iter if self.max_iter is None else self.max_iter
        if not len(sentences):
            max_iter = 0
        objectives: list[float] = []
        self.n_skipped_ = 0
        for _ in iterate_until_converged(objectives, max_iter, self.tol, show=bool(self.verbose)):
            self.probabilities_ = self._normalize_rule_counts(rule_counts)
            emissions = normalize_counts(emission_counts + prior_counts, 0)
            expected = self._compile_grammar().compute_expected_counts(
                self._create_context(), sentences.kernel_arrays, emissions, self.max_length
            )
            log_likelihoods = expected.log_likelihoods
            self.n_skipped_ = int(np.isinf(log_likelihoods).sum())
            if self.n_skipped_ == len(sentences) and not has_trees:
                raise ValueError(
                    f"every sentence has more than max_length={self.max_length} words; "
                    f"the lengths are {reprlib.repr(sentences.lengths.tolist())}"
                )
            objectives.append(
                sentence_weight * log_likelihoods[np.isfinite(log_likelihoods)].sum()
                + ((observed_counts + prior_counts) * np.log(emissions)).sum()
                + (
                    counts.rule_counts * np.log(np.maximum(self.probabilities_, _MIN_POSITIVE))
                ).sum()
            )
            rule_counts = counts.rule_counts + sentence_weight * expected.rule_counts
            emission_counts = observed_counts + sentence_weight * expected.emission_counts
        self.probabilities_ = self._normalize_rule_counts(rule_counts)
        self._emission_model = EmissionModel(words, emission_counts, self.alpha)
        self.objectives_ = np.array(objectives, np.float64)

    def _normalize_rule_counts(self, rule_counts: Float64Array) -> Float64Array:
        parents = self.rules_[:, 0]
        return rule_counts / np.maximum(np.bincount(parents, rule_counts), _MIN_POSITIVE)[parents]

    def _compile_grammar(self) -> _core.Grammar:
        return _core.Grammar(
            self._create_context(),
            self.rules_,
            self.probabilities_,
            len(self.tags_),
            len(self.symbols_),
        )

    def _normalize_words(self, sentences: Sentences) -> Sentences:
        # A model from release 0.3.0 has -LCB- and { as different words.
        if self._unescapes_brackets:
            sentences = sentences.unescape_brackets()
        escaped = sentences.replace_words(list(map(escape_token, sentences.words)))
        return escaped.normalize(self._create_context(), lowercase=False)

    def emissions(self, words: list[str]) -> Float64Array:
        """Compute the emission probabilities of `words`.

        Parameters
        ----------
        words : list of str
            Words, which may be out of the vocabulary.

        Returns
        -------
        emissions : ndarray of shape (len(words), n_tags)
            `P(word | tag)`, in the order of `tags_`.
        """
        check_is_fitted(self)
        encoded = self._normalize_words(Sentences.from_iterable([words], "words"))
        return self._emission_model.compute_emissions(encoded.words)[encoded.ids]

    def parse(self, sentences: SentencesLike) -> tuple[list[Tree], Float64Array]:
        """Find the most probable tree of each sentence, and its log-probability.

        Parameters
        ----------
        %(sentences)s

        Returns
        -------
        trees : list of Tree
            The Viterbi parses. A sentence that is longer than `max_length` or has no parse gets a
            flat tree.
        log_probabilities : ndarray of shape (n_sentences,)
            Natural logarithm of the probability of each tree, or `-inf` for a flat tree.
        """
        encoded = Sentences.from_iterable(sentences)
        emissions = self.emissions(encoded.words)
        MAX_LENGTH.check("max_length", self.max_length)
        self._grammar = self._grammar or self._compile_grammar()
        with self._open_progress_context("Parsing") as context:
            parses = self._grammar.parse_sentences(
                context, encoded.kernel_arrays, emissions, self.max_length
            )
        # A flat tree has the most probable root label, and the most probable tag of each word.
        root_label = self._find_most_probable_root()
        tag_indices = (emissions * self._emission_model.counts.sum(axis=0)).argmax(axis=1)
        fallback_tags = encoded.decode(self.tags_, tag_indices[encoded.ids])
        trees = []
        for words, tags, nodes in zip(encoded, fallback_tags, parses.trees, strict=True):
            if nodes:
                trees.append(self._decode_tree(nodes, words))
            else:
                preterminals = (Tree(tag, (word,)) for tag, word in zip(tags, words, strict=True))
                trees.append(Tree(root_label, tuple(preterminals)))
        return trees, parses.log_probabilities

    def predict(self, sentences: SentencesLike) -> list[Tree]:
        """Predict the most probable tree of each sentence.

        Parameters
        ----------
        %(sentences)s

        Returns
        -------
        trees : list of Tree
            The trees of `parse`. A warning reports the number of flat trees.
        """
        encoded = Sentences.from_iterable(sentences)
        trees, log_probabilities = self.parse(encoded)
        warn_about_flat_trees(encoded.lengths, np.isinf(log_probabilities), self.max_length)
        return trees

    def score(self, trees: Iterable[Tree], y: None = None) -> float:
        """Parse the words of `trees`, and compute the labelled bracket F1 score.

        Parameters
        ----------
        trees : iterable of Tree
            Gold trees.
        %(y_ignored)s

        Returns
        -------
        f1 : float
            The `f1` of `bracket_scores`.
        """
        gold = list(as_ordered_iterable(trees, "trees"))
        check_trees(gold, "trees", TypeError)
        return bracket_scores(gold, self.predict([tree.words() for tree in gold]))["f1"]

    def _find_most_probable_root(self) -> str:
        start_index = len(self.tags_)
        label_probabilities: dict[str, float] = defaultdict(float)
        for rule_index in np.flatnonzero(self.rules_[:, 0] == start_index):
            label = self._labels[self.rules_[rule_index, 1]] or ""
            label_probabilities[label] += self.probabilities_[rule_index]
        return max(label_probabilities, key=label_probabilities.__getitem__, default="")

    def _decode_tree(self, nodes: list[int], words: list[str]) -> Tree:
        """Build a tree without annotation or binarization.

        `nodes` has the symbol and the number of children of each node in preorder, and is read in
        reverse.
        """
        stack: list[list[Tree]] = []
        remaining_words = reversed(words)
        for symbol, n_children in zip(nodes[-2::-2], nodes[::-2], strict=True):
            subtrees = [subtree for _ in range(n_children) for subtree in stack.pop()]
            label = self._labels[symbol]
            if label is None:
                stack.append(subtrees)
            else:
                stack.append([Tree(label, tuple(subtrees) or (next(remaining_words),))])
        return stack[0][0]

    def _get_tokenizer_vocabulary(self) -> list[str]:
        return self._emission_model.words

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | ({"_grammar": None} if "_grammar" in vars(self) else {})

    def _get_fitted_state(self) -> StateDict:
        return self._emission_model.to_state() | {
            "symbols": self.symbols_,
            "labels": self._labels,
            "n_tags": len(self.tags_),
            "rules": self.rules_,
            "probabilities": self.probabilities_,
            "objectives": self.objectives_,
            "n_skipped": self.n_skipped_,
            "unescapes_brackets": self._unescapes_brackets,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.symbols_ = state.read_value("symbols", ListOf(STRING))
        self._labels = state.read_value("labels", ListOf(NONE | STRING))
        n_tags = state.read_value("n_tags", IntegerRange(1, len(self.symbols_) - 1))
        self.tags_ = self.symbols_[:n_tags]
        if len(self._labels) != len(self.symbols_) or self._labels[:n_tags] != self.tags_:
            raise ValueError(
                f"labels is {reprlib.repr(self._labels)}; it must have {len(self.symbols_)} items, "
                f"of which the first n_tags={n_tags} equal those of symbols"
            )
        self.rules_ = state.read_array("rules", (None, 3), np.uint32)
        self.probabilities_ = state.read_array("probabilities", (len(self.rules_),), np.float64)
        self._emission_model = EmissionModel.from_state(state, n_tags)
        self.objectives_ = state.read_array("objectives", (None,), np.float64)
        self.n_skipped_ = state.read_value("n_skipped", IntegerRange(0))
        self._unescapes_brackets = bool(state.read_value("unescapes_brackets", NONE | BOOLEAN))
        self._grammar = self._compile_grammar()
