"""The registry of estimators that take sentences. `test_sentences.py` runs on each entry."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from sklearn.base import BaseEstimator, clone

from clfast.alignment import Aligner
from clfast.grammar import DMV, PCFG, Tree
from clfast.neural_network import CNNClassifier, RNNClassifier, RNNTagger
from clfast.tagging import HMMTagger, ProjectedTagger, Tagger
from tests import synthetic_language


@dataclass(frozen=True)
class SentenceEntry:
    """An estimator, and the data and settings with which the contract tests run it."""

    prototype: BaseEstimator
    _: KW_ONLY
    #: Returns the positional arguments of `fit` for a number of sentences.
    make_data: Callable
    #: Parameters with which a fit runs until it is interrupted.
    slow_parameters: dict
    #: The name of the method whose output the tests compare.
    output_method: str = "predict"
    #: Selects the arguments of `output_method` from those of `fit`.
    input_slice: slice = slice(1)

    def create_estimator(self, **parameters):
        return clone(self.prototype).set_params(**parameters)

    def compute_output(self, model, arguments):
        """Return one Python object per sentence. `arguments` are those of `fit`."""
        corpora = (
            [sentence.words() if type(sentence) is Tree else sentence for sentence in corpus]
            for corpus in arguments[self.input_slice]
        )
        return [
            prediction.item() if hasattr(prediction, "item") else prediction
            for prediction in getattr(model, self.output_method)(*corpora)
        ]

    def fit_and_apply(self, arguments):
        """Fit a new estimator, and return its output for the training sentences."""
        return self.compute_output(self.create_estimator().fit(*arguments), arguments)


def make_partly_tagged_corpus(n_sentences):
    sentences, tag_sequences = synthetic_language.make_tagged_sentences(n_sentences)
    return sentences, [tags if index % 3 else None for index, tags in enumerate(tag_sequences)]


def make_partly_parsed_treebank(n_sentences):
    treebank = synthetic_language.make_trees(n_sentences)
    return [[tree if index % 3 else tree.words() for index, tree in enumerate(treebank)]]


SMALL_NETWORK_PARAMETERS = {"embedding_size": 6, "max_iter": 2, "random_state": 0}
SLOW_NETWORK_PARAMETERS = {"max_iter": 10**9, "n_iter_no_change": float("inf")}
SLOW_EM_PARAMETERS = {"max_iter": 10**9, "tol": 0}

SENTENCE_ENTRIES = [
    SentenceEntry(
        CNNClassifier(n_filters=40, **SMALL_NETWORK_PARAMETERS),
        make_data=synthetic_language.make_labelled_sentences,
        slow_parameters=SLOW_NETWORK_PARAMETERS,
    ),
    SentenceEntry(
        RNNClassifier("lstm", 12, **SMALL_NETWORK_PARAMETERS),
        make_data=synthetic_language.make_labelled_sentences,
        slow_parameters=SLOW_NETWORK_PARAMETERS,
    ),
    SentenceEntry(
        RNNTagger("gru", 8, n_layers=2, **SMALL_NETWORK_PARAMETERS),
        make_data=make_partly_tagged_corpus,
        slow_parameters=SLOW_NETWORK_PARAMETERS,
    ),
    SentenceEntry(
        Tagger(random_state=0, n_members=3),
        make_data=make_partly_tagged_corpus,
        slow_parameters={"n_epochs": 10**6},
    ),
    SentenceEntry(
        HMMTagger(), make_data=make_partly_tagged_corpus, slow_parameters=SLOW_EM_PARAMETERS
    ),
    SentenceEntry(
        ProjectedTagger(random_state=0),
        make_data=lambda n_sentences: synthetic_language.make_parallel_corpus(n_sentences)[:3],
        slow_parameters={"tagger": Tagger(n_epochs=10**6)},
        input_slice=slice(2, 3),
    ),
    SentenceEntry(
        Aligner(),
        make_data=lambda n_sentences: synthetic_language.make_parallel_corpus(n_sentences)[:3:2],
        slow_parameters={"n_iter": 10**6},
        output_method="align",
        input_slice=slice(2),
    ),
    SentenceEntry(
        PCFG(), make_data=make_partly_parsed_treebank, slow_parameters=SLOW_EM_PARAMETERS
    ),
    SentenceEntry(
        DMV(max_iter=5),
        make_data=lambda n_sentences: synthetic_language.make_tagged_sentences(n_sentences)[1:],
        slow_parameters=SLOW_EM_PARAMETERS,
    ),
]
