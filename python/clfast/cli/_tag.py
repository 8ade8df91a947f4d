"""`clfast tag`."""

import unicodedata
from argparse import Namespace
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clfast._serialization.model_file import save
from clfast.cli._corpus_options import (
    check_paths,
    create_tokenizer,
    drop_unset,
    get_source_weight,
    load_fitted_model,
    read_corpora,
)
from clfast.cli._language_output import print_scores, write_result
from clfast.cli._terminal import REPORTER, print_class_metrics, print_message
from clfast.io._conllu import ConlluSentence, format_conllu
from clfast.io._corpus import Corpus

if TYPE_CHECKING:
    from clfast.tagging._base import SequenceTagger

_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()
)


def run(arguments: Namespace) -> None:
    {"train": _train_tagger, "apply": _apply_tagger, "evaluate": _evaluate_tagger}[
        arguments.action
    ](arguments)


def _train_tagger(arguments: Namespace) -> None:
    check_paths([*arguments.files, *arguments.source], model_output=arguments.output)
    source_weight = get_source_weight(arguments)
    target_corpora = read_corpora(arguments, arguments.files)
    source_corpora = read_corpora(arguments, arguments.source)
    corpora = target_corpora + source_corpora
    from clfast.neural_network import RNNTagger
    from clfast.tagging import HMMTagger, Tagger

    model: SequenceTagger
    if arguments.method == "hmm":
        model = HMMTagger(**drop_unset(max_iter=arguments.iterations))
    elif untagged := [corpus.name for corpus in corpora if corpus.format == "text"]:
        raise ValueError(
            f"{untagged[0]} is read as untagged text; only --method hmm learns from that"
        )
    elif arguments.method == "lstm":
        model = RNNTagger(random_state=arguments.seed, max_iter=arguments.iterations)
    else:
        model = Tagger(random_state=arguments.seed, **drop_unset(n_epochs=arguments.iterations))
    weights = [1.0] * len(target_corpora) + [source_weight] * len(source_corpora)
    fit_tagger(arguments, model, corpora, weights)
    save(model, arguments.output)
    print_message(f"Wrote {arguments.output}")


def fit_tagger(
    arguments: Namespace, model: SequenceTagger, corpora: list[Corpus], weights: list[float]
) -> None:
    """Fit `model`, with one of `weights` for each corpus."""
    column = arguments.column or "upos"
    tags_by_corpus = [corpus.get_tags(column) for corpus in corpora]
    tag_counts = [
        Counter(tag for sentence_tags in tags for tag in sentence_tags or () if tag)
        for tags in tags_by_corpus
    ]
    if not (n_tagged := sum(counts.total() for counts in tag_counts)):
        is_conllu = corpora[0].format == "conllu"
        hint = f"in {column}; see --column" if is_conllu else "at all; add a treebank"
        raise ValueError(f"no word of {corpora[0].name} has a tag {hint}")
    main_counts = max(tag_counts, key=Counter.total)
    for corpus, counts in zip(corpora, tag_counts, strict=True):
        if sum(counts[tag] for tag in main_counts) < counts.total() / 10:
            raise ValueError(
                f"{corpus.name} has another tag set: its most frequent tag is "
                f"{counts.most_common(1)[0][0]!r}, not {main_counts.most_common(1)[0][0]!r}; see "
                "--column"
            )
    _report_tag_variants(sum(tag_counts, Counter()))
    # Brackets have no columns, and tags that are not universal belong in xpos.
    if (
        all(corpus.format != "conllu" for corpus in corpora)
        and main_counts.keys() - _UNIVERSAL_TAGS
    ):
        column = arguments.column or "xpos"
    tags = list(chain.from_iterable(tags_by_corpus))
    treebank_words = (
        word
        for corpus in corpora
        if corpus.format != "text"
        for sentence in corpus.get_words()
        for word in sentence
    )
    tokenize = create_tokenizer(arguments, treebank_words if None in tags else ())
    sentences = [sentence for corpus in corpora for sentence in corpus.get_words(tokenize)]
    sample_weight = np.repeat(weights, [len(corpus.sentences) for corpus in corpora])
    model.set_params(verbose=REPORTER.shows_progress).fit(sentences, tags, sample_weight)
    model.column_ = column
    n_words = sum(map(len, sentences))
    print_message(
        f"Learned {len(model.classes_):,} tags from {n_tagged:,} tagged words of {n_words:,}"
    )


def _report_tag_variants(tag_counts: Counter[str]) -> None:
    """Warn of tags that differ only in case or Unicode form, as after manual correction.

    It is no error, because some tag sets distinguish by case.
    """
    most_frequent: dict[str, str] = {}
    for tag, count in tag_counts.most_common():
        variant = most_frequent.setdefault(unicodedata.normalize("NFKC", tag).casefold(), tag)
        if variant != tag:
            print_message(
                f"The tag {tag!r} of {count:,} word(s) differs from {variant!r} only in case or "
                "Unicode form, and is learned as a separate tag"
            )


def _load_tagger(arguments: Namespace) -> SequenceTagger:
    from clfast.tagging._base import SequenceTagger

    return load_fitted_model(arguments.model, SequenceTagger, "tagger")


def _apply_tagger(arguments: Namespace) -> None:
    check_paths([arguments.model, *arguments.files], arguments.output)
    if arguments.suggest is not None and arguments.output:
        _check_suggestion_output(arguments.output)
    corpora = read_corpora(arguments, arguments.files)
    model = _load_tagger(arguments)
    column = model.column_ or "upos"
    tokenize = create_tokenizer(arguments, model._get_tokenizer_vocabulary())
    sentences = [
        sentence
        for corpus in corpora
        for sentence in corpus.to_conllu(tokenize, unescapes_brackets=model._unescapes_brackets)
    ]
    if arguments.suggest is not None:
        sentences = _select_least_confident(model, sentences, column, arguments.suggest)

    def add_tags(sentence: ConlluSentence, tags: list[str]) -> ConlluSentence:
        if arguments.suggest is not None:
            pairs = zip(sentence.column(column), tags, strict=True)
            tags = [existing or predicted for existing, predicted in pairs]
        return sentence.replace(**{column: tags})

    predictions = model.predict(sentence.words for sentence in sentences)
    write_result(
        format_conllu(map(add_tags, sentences, predictions, strict=True)), arguments.output
    )


def _check_suggestion_output(path: Path) -> None:
    # Suggestions are written with predicted tags, which are indistinguishable from corrected ones.
    if path.exists() and path.stat().st_size:
        raise ValueError(
            f"{path} exists, and may contain corrected tags; pass it to tag train and choose "
            "another name for -o, or delete it"
        )


def _select_least_confident(
    model: SequenceTagger, sentences: list[ConlluSentence], column: str, count: int
) -> list[ConlluSentence]:
    """Select among the distinct sentences that have an untagged word."""
    if not hasattr(model, "confidence"):
        raise ValueError(f"--suggest needs a tagger of --method crf, not a {type(model).__name__}")
    sentence_by_words = {
        tuple(sentence.words): sentence
        for sentence in reversed(sentences)
        if None in sentence.column(column)
    }
    if not sentence_by_words:
        raise ValueError(
            f"every word has a tag in {column} already, so there is nothing to suggest"
        )
    candidates = list(sentence_by_words.values())[::-1]
    order = np.argsort(model.confidence(sentence.words for sentence in candidates), kind="stable")
    return [candidates[index] for index in order[:count]]


def _evaluate_tagger(arguments: Namespace) -> None:
    check_paths([arguments.model, *arguments.files])
    corpora = [
        corpus.require_format("conllu", "brackets")
        for corpus in read_corpora(arguments, arguments.files)
    ]
    model = _load_tagger(arguments)
    column = model.column_ or "upos"
    gold_tags = (tag for corpus in corpora for tags in corpus.get_tags(column) for tag in tags)
    sentences = (sentence for corpus in corpora for sentence in corpus.get_words())
    predicted_tags = map(str, chain.from_iterable(model.predict(sentences)))
    pairs = [pair for pair in zip(gold_tags, predicted_tags, strict=True) if pair[0]]
    if not pairs:
        raise ValueError(f"no word has a tag in the column {column}, so there is nothing to score")
    gold_counts = Counter(gold for gold, _ in pairs)
    predicted_counts = Counter(predicted for _, predicted in pairs)
    if not gold_counts.keys() & set(map(str, model.classes_)):
        raise ValueError(
            f"the tagger has none of the file's tags, such as {pairs[0][0]!r}; its tags include "
            f"{pairs[0][1]!r}"
        )
    correct_counts = Counter(gold for gold, predicted in pairs if gold == predicted)
    per_tag = {
        tag: {
            "precision": correct_counts[tag] / max(predicted_counts[tag], 1),
            "recall": correct_counts[tag] / max(gold_counts[tag], 1),
            "f1": 2 * correct_counts[tag] / (predicted_counts[tag] + gold_counts[tag]),
            "support": gold_counts[tag],
        }
        for tag in sorted(gold_counts | predicted_counts)
    }
    accuracy = correct_counts.total() / len(pairs)
    print_scores(
        {"accuracy": accuracy, "words": len(pairs), "per_tag": per_tag}, as_json=arguments.json
    )
    if not arguments.json:
        print_class_metrics(per_tag, "words", "tag")
