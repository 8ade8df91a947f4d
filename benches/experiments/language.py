"""The accuracy of tagging, word alignment, tag projection and parsing."""

import tempfile
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from benches.corpora import (
    TREEBANKS,
    Hansards,
    TaggedCorpus,
    TokenLists,
    load_gum,
    load_hansards,
    load_tagged_corpus,
)
from benches.datasets import get_data_path
from benches.language import create_crfsuite_trainer, train_crfsuite
from benches.markdown import format_percent, format_table
from benches.metrics import compute_tag_accuracy
from clfast._nlp.sentences import Sentences
from clfast.alignment import Aligner
from clfast.grammar import DMV, PCFG, attachment_scores
from clfast.io import read_conllu
from clfast.tagging import HMMTagger, ProjectedTagger, Tagger

_WORD_BUDGETS = 1000, 2000, 4000
_WORDS_PER_ROUND = 250
_ALIGNER_PARAMS: dict[str, dict[str, Any]] = {
    "HMMs that agree (default)": {},
    "with `prefix=5`": {"prefix": 5},
    "with grow-diag-final-and": {"symmetrize": "grow-diag-final-and"},
    "Independent HMMs": {"agreement": False},
    "Diagonal Model 2": {"model": "diagonal"},
    "Model 1": {"model": "ibm1"},
}
#: The second error rate excludes this many leading gold pairs.
_N_DEVELOPMENT_PAIRS = 100
_GRAMMAR_PARAMS: dict[str, dict[str, Any]] = {
    "Plain": {"vertical": 1, "horizontal": None},
    "Markovised (`horizontal=1`)": {"vertical": 1, "horizontal": 1},
    "Parent annotation (`vertical=2`)": {"vertical": 2, "horizontal": None},
    "Both (default)": {"vertical": 2, "horizontal": 1},
    "Both, with `horizontal=2`": {"vertical": 2, "horizontal": 2},
}
_TARGET_GENRES = "academic", "conversation", "fiction", "news", "whow"
_MAX_DMV_WORDS = 10


def _format_percent_pair(fraction: float, bracketed_fraction: float) -> str:
    return f"{format_percent(fraction)} ({format_percent(bracketed_fraction)})"


def _score_crfsuite(train: TaggedCorpus, test: TaggedCorpus) -> float:
    with tempfile.TemporaryDirectory() as directory:
        predict = train_crfsuite(create_crfsuite_trainer(*train), Path(directory))
        return compute_tag_accuracy(test.tags, predict(test.sentences))


def _simulate_annotation(
    train: TaggedCorpus, test: TaggedCorpus, seed: int, *, is_active: bool
) -> list[float]:
    """Return the accuracy at each of `_WORD_BUDGETS`, with least-confidence or random sampling."""
    sentences, tags = train
    pool = np.random.default_rng(seed).permutation(len(sentences)).tolist()
    annotated_indices = []
    accuracies = []
    n_words = 0
    for budget in range(_WORDS_PER_ROUND, _WORD_BUDGETS[-1] + 1, _WORDS_PER_ROUND):
        while n_words < budget:
            annotated_indices.append(pool.pop())
            n_words += len(sentences[annotated_indices[-1]])
        model = Tagger(random_state=seed).fit(
            [sentences[i] for i in annotated_indices], [tags[i] for i in annotated_indices]
        )
        if budget in _WORD_BUDGETS:
            accuracies.append(model.score(*test))
        if is_active:
            order = np.argsort(-model.confidence(sentences[i] for i in pool), kind="stable")
            pool = [pool[position] for position in order]
    return accuracies


def report_tagging(cache_directory: Path) -> Iterator[str]:
    supervised_rows = []
    semi_supervised_rows = []
    active_rows = []
    for treebank, title in TREEBANKS.items():
        train = load_tagged_corpus(treebank, "train")
        test = load_tagged_corpus(treebank, "test")
        sentences, tags = train
        for n_tagged in (100, len(sentences)):
            subset = TaggedCorpus(sentences[:n_tagged], tags[:n_tagged])
            scores = [
                Tagger(random_state=0).fit(*subset).score(*test),
                HMMTagger().fit(*subset).score(*test),
                _score_crfsuite(subset, test),
            ]
            supervised_rows.append([title, f"{n_tagged:,}", *map(format_percent, scores)])
        for n_tagged in (20, 100, 1000):
            partial_tags = [*tags[:n_tagged], *[None] * (len(tags) - n_tagged)]
            scores = [
                HMMTagger(max_iter=n_iter, tol=0).fit(sentences, partial_tags).score(*test)
                for n_iter in (0, 1, 3, 10)
            ]
            semi_supervised_rows.append([title, f"{n_tagged:,}", *map(format_percent, scores)])
        mean_curves = []
        for is_active in (True, False):
            runs = [
                _simulate_annotation(train, test, seed, is_active=is_active) for seed in range(5)
            ]
            mean_curves.append(np.mean(runs, axis=0))
        active_rows.append([title, *map(_format_percent_pair, *mean_curves, strict=True)])
    header = ["Treebank", "First sentences", "`Tagger`", "`HMMTagger`", "CRFsuite"]
    yield format_table(header, supervised_rows)
    yield "`HMMTagger` with the rest of the training text untagged, by iterations of Baum-Welch:"
    header = ["Treebank", "Tagged sentences", "0", "1 (default)", "3", "10"]
    yield format_table(header, semi_supervised_rows)
    yield (
        "`Tagger` when each next 250 words are the sentences of least `confidence`, and in "
        "brackets when they are drawn at random; the mean of five runs:"
    )
    header = ["Treebank", *(f"{budget:,} words" for budget in _WORD_BUDGETS)]
    yield format_table(header, active_rows)


def _format_error_rates(model: Aligner, corpus: Hansards) -> str:
    """Format the alignment error rate on all gold pairs and without the development pairs."""
    n_gold_pairs = len(corpus.sure_links)
    error_rates = []
    for start in (0, _N_DEVELOPMENT_PAIRS):
        pairs = slice(start, n_gold_pairs)
        score = model.score(
            corpus.source[pairs],
            corpus.target[pairs],
            corpus.sure_links[pairs],
            corpus.possible_links[pairs],
        )
        error_rates.append(1 - score)
    return _format_percent_pair(*error_rates)


def report_alignment(cache_directory: Path) -> Iterator[str]:
    english_tagger = Tagger(random_state=0).fit(*load_tagged_corpus("en_ewt", "train"))
    french_tagger = Tagger(random_state=0).fit(*load_tagged_corpus("fr_sequoia", "train"))
    sequoia = load_tagged_corpus("fr_sequoia", "test")
    english_pud = load_tagged_corpus("en_pud", "test")
    french_pud = load_tagged_corpus("fr_pud", "test")
    error_header = ["Error rate"]
    error_rows = {name: [name] for name in _ALIGNER_PARAMS}
    sequoia_rows = []
    pud_rows = []
    for n_train_pairs in (2000, 20_000, None):
        corpus = load_hansards(n_train_pairs)
        source = Sentences.from_iterable(corpus.source)
        target = Sentences.from_iterable(corpus.target)
        pair_count = f"{len(corpus.source) - len(corpus.sure_links):,}"
        error_header.append(f"{pair_count} pairs")
        for name, params in _ALIGNER_PARAMS.items():
            aligner = Aligner(**params).fit(source, target)
            error_rows[name].append(_format_error_rates(aligner, corpus))

        source_tags = english_tagger.predict(source)
        projected_tagger = ProjectedTagger(random_state=0).fit(source, source_tags, target)
        target_tags = projected_tagger.project(source, source_tags, target)
        taggers = Tagger(random_state=0).fit(target, target_tags), projected_tagger, french_tagger
        pud_aligner = Aligner().fit(
            english_pud.sentences + corpus.source, french_pud.sentences + corpus.target
        )
        pud_links = pud_aligner.align(english_pud.sentences, french_pud.sentences)
        pud_tags = projected_tagger.project(
            english_pud.sentences,
            english_tagger.predict(english_pud.sentences),
            french_pud.sentences,
            pud_links,
        )
        pud_scores = [compute_tag_accuracy(french_pud.tags, pud_tags)]
        pud_scores += [tagger.score(*french_pud) for tagger in taggers]
        sequoia_scores = [tagger.score(*sequoia) for tagger in taggers]
        sequoia_rows.append(["Sequoia", pair_count, "", *map(format_percent, sequoia_scores)])
        pud_rows.append(["PUD", pair_count, *map(format_percent, pud_scores)])
    yield format_table(error_header, error_rows.values())
    header = ["French test", "Pairs", "Direct", "`Tagger` on that", "`ProjectedTagger`"]
    yield format_table([*header, "Supervised"], sequoia_rows + pud_rows)


def report_grammars(cache_directory: Path) -> Iterator[str]:
    train, test, dev = map(load_gum, ("train", "test", "dev"))
    train_trees = list(chain(*train.values()))
    test_trees = list(chain(*test.values()))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = []
        for name, params in _GRAMMAR_PARAMS.items():
            model = PCFG(**params).fit(train_trees)
            rows.append([name, f"{len(model.rules_):,}", format_percent(model.score(test_trees))])
        yield format_table(["Grammar", "Rules", "F1"], rows)

        rows = []
        for n_target_trees in (25, 100, 400):
            scores = []
            for target_genre in _TARGET_GENRES:
                target_trees = train[target_genre][:n_target_trees]
                source_trees = [
                    tree for genre in train if genre != target_genre for tree in train[genre]
                ]
                held_out_trees = test[target_genre] + dev[target_genre]
                models = (
                    PCFG().fit(target_trees),
                    PCFG().fit(source_trees),
                    PCFG().fit(target_trees, source=source_trees),
                )
                scores.append([model.score(held_out_trees) for model in models])
            rows.append([str(n_target_trees), *map(format_percent, np.mean(scores, axis=0))])
        header = ["Target trees", "Target alone", "Other genres alone", "Merged counts"]
        yield format_table(header, rows)
    yield _format_attachment_scores()


def _load_short_sentences(split: str) -> tuple[TokenLists, list[list[int]]]:
    """Return the tags and heads of sentences of up to `_MAX_DMV_WORDS`, without punctuation."""
    all_tags = []
    all_heads = []
    for sentence in read_conllu(get_data_path(f"ud/en_ewt-ud-{split}.conllu.gz")):
        tags = sentence.column("upos")
        heads = sentence.column("head")
        word_indices = [i for i, tag in enumerate(tags) if tag != "PUNCT"]
        # Word IDs start at 1, and 0 is the root.
        new_ids = {0: 0} | {i + 1: new_id for new_id, i in enumerate(word_indices, 1)}
        has_valid_heads = all(heads[i] in new_ids for i in word_indices)
        if 0 < len(word_indices) <= _MAX_DMV_WORDS and has_valid_heads:
            all_tags.append([tags[i] for i in word_indices])
            all_heads.append([new_ids[heads[i]] for i in word_indices])
    return all_tags, all_heads


def _format_attachment_scores() -> str:
    train_tags, _ = _load_short_sentences("train")
    test_tags, gold_heads = _load_short_sentences("test")
    predictions = {
        "`DMV`": DMV().fit(train_tags).predict(test_tags),
        "The next word is the head": [[*range(2, len(tags) + 1), 0] for tags in test_tags],
        "The previous word is the head": [list(range(len(tags))) for tags in test_tags],
    }
    rows = [
        [name, *map(format_percent, attachment_scores(gold_heads, heads).values())]
        for name, heads in predictions.items()
    ]
    return format_table(["EWT, up to ten words", "Directed", "Undirected"], rows)
