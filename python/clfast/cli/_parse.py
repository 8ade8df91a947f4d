"""`clfast parse`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from clfast._nlp.sentences import Sentences
from clfast._serialization.model_file import save
from clfast.cli._corpus_options import (
    check_paths,
    create_tokenizer,
    drop_unset,
    get_source_weight,
    load_fitted_model,
    read_corpora,
)
from clfast.cli._language_output import print_scores, print_warnings, write_result
from clfast.cli._terminal import REPORTER, print_message
from clfast.grammar import DMV, PCFG, attachment_scores, bracket_scores
from clfast.io._conllu import format_conllu
from clfast.io._corpus import Corpus

#: The CUTOFF_LEN of EVALB's COLLINS.prm.
_CUTOFF_LENGTH = 40


def run(arguments: Namespace) -> None:
    if arguments.action == "train":
        _train(arguments)
        return
    check_paths([arguments.model, *arguments.files], getattr(arguments, "output", None))
    model = load_fitted_model(arguments.model, PCFG | DMV, "grammar")
    model.set_params(**drop_unset(max_length=arguments.max_length))
    corpora = read_corpora(arguments, arguments.files)
    with print_warnings():
        if arguments.action == "evaluate":
            scores = (
                _score_heads(model, corpora)
                if isinstance(model, DMV)
                else _score_trees(model, corpora)
            )
            print_scores(scores, as_json=arguments.json)
        elif isinstance(model, DMV):
            write_result(_predict_conllu_lines(model, corpora), arguments.output)
        else:
            tokenize = create_tokenizer(arguments, model._get_tokenizer_vocabulary())
            trees = model.predict(
                words for corpus in corpora for words in corpus.get_words(tokenize)
            )
            write_result(map(str, trees), arguments.output)


def _train(arguments: Namespace) -> None:
    check_paths([*arguments.files, *arguments.source], model_output=arguments.output)
    corpora = read_corpora(arguments, arguments.files)
    is_dmv = arguments.method == "dmv" or (not arguments.method and corpora[0].format == "conllu")
    markov_orders = drop_unset(vertical=arguments.vertical, horizontal=arguments.horizontal)
    settings: dict[str, Any] = {
        "max_length": 10 if is_dmv else 30,
        "verbose": REPORTER.shows_progress,
    }
    settings |= drop_unset(max_iter=arguments.iterations, max_length=arguments.max_length)
    weight = get_source_weight(arguments)
    model: DMV | PCFG
    if is_dmv:
        if markov_orders or arguments.source:
            raise ValueError("--vertical, --horizontal and --source are for --method pcfg")
        model = DMV(**settings).fit(_get_upos_tags(corpora))
        print_message(f"Learned the dependents of {len(model.tags_):,} tags")
    else:
        source_corpora = [
            corpus.require_format("brackets")
            for corpus in read_corpora(arguments, arguments.source)
        ]
        source = [tree for corpus in source_corpora for tree in corpus.sentences]
        trees = [
            tree for corpus in corpora if corpus.format == "brackets" for tree in corpus.sentences
        ]
        raw_corpora = [corpus for corpus in corpora if corpus.format != "brackets"]
        if not raw_corpora and drop_unset(
            iterations=arguments.iterations, max_length=arguments.max_length
        ):
            raise ValueError("--iterations and --max-length are for EM, which needs raw sentences")
        tokenize = create_tokenizer(
            arguments, (word for tree in trees + source if raw_corpora for word in tree.words())
        )
        model = PCFG(source_weight=weight, random_state=arguments.seed)
        sentences = [words for corpus in raw_corpora for words in corpus.get_words(tokenize)]
        model.set_params(**markov_orders, **settings).fit(trees + sentences, source=source)
        print_message(
            f"Learned {len(model.rules_):,} rules from {len(trees + source):,} tree(s) and "
            f"{sum(map(bool, sentences)):,} raw sentence(s)"
        )
    if model.n_skipped_:
        print_message(
            f"EM skipped {model.n_skipped_:,} sentence(s) with more than {model.max_length} words "
            "or no parse; see --max-length"
        )
    save(model.set_params(max_length=type(model)().max_length), arguments.output)
    print_message(f"Wrote {arguments.output}")


def _get_upos_tags(corpora: list[Corpus], model: DMV | None = None) -> list[list[str]]:
    tags = []
    for corpus in corpora:
        for number, sentence_tags in enumerate(corpus.require_format("conllu").get_tags("upos"), 1):
            if None in sentence_tags:
                raise ValueError(
                    f"{corpus.name}, sentence {number:,}: a word has no upos, which dmv works on; "
                    "fill it with clfast tag apply and a tagger of that column"
                )
            tags.append(sentence_tags)
    counts = Counter(chain.from_iterable(tags))
    grammar_tags = {*model.tags_, *model.ignore} if model else counts
    if sum(counts[tag] for tag in grammar_tags) < counts.total() / 2:
        example = max(counts.keys() - grammar_tags, key=counts.__getitem__)
        raise ValueError(f"most of the tags in upos are not in the grammar, such as {example!r}")
    return tags


def _predict_conllu_lines(model: DMV, corpora: list[Corpus]) -> Iterable[str]:
    sentences = [sentence for corpus in corpora for sentence in corpus.sentences]
    return format_conllu(
        sentence.replace(head=heads, deprel=["dep" if head else "root" for head in heads])
        for sentence, heads in zip(
            sentences, model.predict(_get_upos_tags(corpora, model)), strict=True
        )
    )


def _score_heads(model: DMV, corpora: list[Corpus]) -> dict[str, float]:
    tags = Sentences.from_iterable(_get_upos_tags(corpora, model))
    heads = [sentence.column("head") for corpus in corpora for sentence in corpus.sentences]
    scores = attachment_scores(model._mask_ignored_heads(tags, heads), model.predict(tags))
    n_flat = int((model._remove_ignored_tags(tags)[0].lengths > model.max_length).sum())
    return scores | {"sentences": len(tags), "flat": n_flat}


def _score_trees(model: PCFG, corpora: list[Corpus]) -> dict[str, float]:
    gold = [
        tree
        for corpus in corpora
        for tree in corpus.require_format("brackets").sentences
        if tree.words()
    ]
    if not gold:
        raise ValueError(f"{corpora[0].name} has no trees, so there is nothing to score")
    trees, scores = model.parse(tree.words() for tree in gold)
    result = bracket_scores(gold, trees)
    if any(len(tree.words()) <= _CUTOFF_LENGTH for tree in gold):
        short_scores = bracket_scores(gold, trees, max_length=_CUTOFF_LENGTH)
        result[f"f1_up_to_{_CUTOFF_LENGTH}"] = short_scores["f1"]
    return result | {"sentences": len(gold), "flat": int(np.isinf(scores).sum())}
