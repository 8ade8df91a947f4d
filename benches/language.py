"""Tagging, word alignment and parsing workloads."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from benches import corpora
from benches.corpora import TokenLists
from benches.libraries import Model
from benches.metrics import compute_tag_accuracy
from benches.workload import N_THREADS, SINGLE_THREAD, Job, Workload, bind_libraries

#: Returns the tags of each sentence.
type TagPredictor = Callable[[TokenLists], Iterable[Iterable[object]]]

#: The variant whose feature extraction is not timed.
_CRFSUITE_PRECOMPUTED = "CRFsuite, features given"
_WARM_UP_SENTENCES = [["ready"]]


def _extract_features(words: list[str]) -> list[list[str]]:
    """Return the standard features of each word: its form, affixes, shape and context."""
    padded = ["<s>", "<s>", *map(str.lower, words), "</s>", "</s>"]
    return [
        [
            "bias",
            f"w={lowercase}",
            *(f"s{n}={lowercase[-n:]}" for n in (1, 2, 3, 4)),
            *(f"p{n}={lowercase[:n]}" for n in (1, 2, 3)),
            f"shape={word[:1].isupper()}{word.isupper()}{word.isdigit()}{'-' in word}",
            *(f"w{offset}={padded[index + offset]}" for offset in (-2, -1, 1, 2)),
            *(f"s{offset}={padded[index + offset][-3:]}" for offset in (-1, 1)),
        ]
        for index, (word, lowercase) in enumerate(zip(words, padded[2:-2], strict=True), 2)
    ]


def create_crfsuite_trainer(sentences: TokenLists, tags: TokenLists) -> Model:
    import pycrfsuite

    trainer = pycrfsuite.Trainer("ap", {"max_iterations": 10}, verbose=False)
    for words, sentence_tags in zip(sentences, tags, strict=True):
        trainer.append(_extract_features(words), sentence_tags)
    return trainer


def train_crfsuite(trainer: Model, directory: Path) -> TagPredictor:
    import pycrfsuite

    model_path = str(directory / "model.crfsuite")
    trainer.train(model_path)
    tagger = pycrfsuite.Tagger()
    tagger.open(model_path)
    return lambda sentences: [tagger.tag(_extract_features(words)) for words in sentences]


def _prepare_trainer(library: str, seed: int, directory: Path) -> Callable[[], TagPredictor]:
    """Load the training corpus and return a function that trains a tagger on it."""
    from clfast.tagging import Tagger

    corpus = corpora.load_tagged_corpus("en_ewt", "train")
    if library == _CRFSUITE_PRECOMPUTED:
        return partial(train_crfsuite, create_crfsuite_trainer(*corpus), directory)
    if library == "CRFsuite":
        return lambda: train_crfsuite(create_crfsuite_trainer(*corpus), directory)
    n_jobs = 1 if library == SINGLE_THREAD else N_THREADS
    return lambda: Tagger(random_state=seed, n_jobs=n_jobs).fit(*corpus).predict


def _prepare_tagger_fit(library: str, seed: int, directory: Path) -> Job:
    train_tagger = _prepare_trainer(library, seed, directory)
    sentences, tags = corpora.load_tagged_corpus("en_ewt", "test")
    return Job(train_tagger, lambda predict: compute_tag_accuracy(tags, predict(sentences)))


def _prepare_tagger_predict(library: str, seed: int, directory: Path) -> Job:
    predict = _prepare_trainer(library, seed, directory)()
    # Exclude lazy initialization from the time.
    predict(_WARM_UP_SENTENCES)
    sentences, tags = corpora.load_tagged_corpus("en_ewt", "test")
    return Job(partial(predict, sentences), partial(compute_tag_accuracy, tags))


def _prepare_alignment(library: str, seed: int, directory: Path) -> Job:
    from clfast.alignment import Aligner, alignment_error_rate, symmetrize
    from clfast.io import read_links

    source, target, sure_links, possible_links = corpora.load_hansards(20_000)
    n_gold_pairs = len(sure_links)

    if library != "eflomal":
        model = Aligner(n_jobs=1 if library == SINGLE_THREAD else N_THREADS)
        return Job(
            lambda: model.fit(source, target).align(source, target),
            lambda links: alignment_error_rate(links[:n_gold_pairs], sure_links, possible_links),
        )
    import eflomal

    lines = [[" ".join(words) for words in sentences] for sentences in (source, target)]
    output_paths = [str(directory / name) for name in ("forward.links", "reverse.links")]

    def compute_min_error_rate(_: None) -> float:
        forward, reverse = (read_links(path)[:n_gold_pairs] for path in output_paths)
        methods = "intersection", "grow-diag", "grow-diag-final-and", "forward", "reverse"
        return min(
            alignment_error_rate(symmetrize(forward, reverse, method), sure_links, possible_links)
            for method in methods
        )

    return Job(partial(eflomal.Aligner().align, *lines, *output_paths), compute_min_error_rate)


def _prepare_parsing(library: str, seed: int, directory: Path) -> Job:
    from clfast.grammar import PCFG

    model = PCFG().fit(chain(*corpora.load_gum("train").values()))
    test_sentences = (tree.words() for tree in chain(*corpora.load_gum("test").values()))
    sentences = [words for words in test_sentences if len(words) == 8][:3]
    if library != "NLTK":
        model.parse(_WARM_UP_SENTENCES)
        return Job(partial(model.parse, sentences), lambda parses: -float(parses[1].sum()))
    import nltk

    grammar = _convert_grammar_to_nltk(model, sorted(set(chain(*sentences))))
    parser = nltk.ViterbiParser(grammar, max_time=None)
    return Job(
        lambda: [next(iter(parser.parse(words))) for words in sentences],
        lambda trees: -sum(math.log(tree.prob()) for tree in trees),
    )


def _convert_grammar_to_nltk(model: Model, words: list[str]) -> Model:
    """Restrict the lexicon to `words`; the terminal "" gets the remaining probability mass."""
    from nltk.grammar import PCFG, Nonterminal, ProbabilisticProduction

    symbols = list(map(Nonterminal, range(len(model.symbols_))))
    productions = []
    for (parent, *children), probability in zip(model.rules_, model.probabilities_, strict=True):
        rhs = [symbols[child] for child in children if child < len(symbols)]
        productions.append(ProbabilisticProduction(symbols[parent], rhs, prob=probability))
    for tag, emissions in zip(symbols, model.emissions(words).T, strict=False):
        probabilities = [*emissions, max(1 - emissions.sum(), 0)]
        for word, probability in zip([*words, ""], probabilities, strict=True):
            productions.append(ProbabilisticProduction(tag, [word], prob=probability))
    return PCFG(symbols[len(model.tags_)], productions)


WORKLOADS = {
    "tagger": Workload(
        "EWT, 205,000 words with universal tags, to a model",
        target_speedup=4,
        goal_speedup=10,
        metric="accuracy",
        clfast=partial(_prepare_tagger_fit, "clfast"),
        baselines=bind_libraries(_prepare_tagger_fit, "CRFsuite"),
        variants=bind_libraries(_prepare_tagger_fit, SINGLE_THREAD, _CRFSUITE_PRECOMPUTED),
    ),
    "tagger-predict": Workload(
        "EWT's 25,000 test words to tags",
        target_speedup=8,
        metric="accuracy",
        clfast=partial(_prepare_tagger_predict, "clfast"),
        baselines=bind_libraries(_prepare_tagger_predict, "CRFsuite"),
    ),
    "align": Workload(
        "Hansards, 20,447 pairs, both directions",
        target_speedup=4,
        goal_speedup=15,
        metric="AER",
        clfast=partial(_prepare_alignment, "clfast"),
        baselines=bind_libraries(_prepare_alignment, "eflomal"),
        variants=bind_libraries(_prepare_alignment, SINGLE_THREAD),
        n_repeats=3,
    ),
    "parse": Workload(
        "GUM's grammar, three sentences of eight words",
        target_speedup=200,
        metric="minimum",
        clfast=partial(_prepare_parsing, "clfast"),
        baselines=bind_libraries(_prepare_parsing, "NLTK"),
        n_repeats=3,
    ),
}
