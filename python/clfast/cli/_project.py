"""`clfast project`."""

import warnings
from argparse import Namespace

from clfast._nlp.word_tokenizer import retokenize
from clfast._serialization.model_file import is_model_file, save
from clfast.alignment import Aligner
from clfast.alignment._aligner import SkippedPairWarning
from clfast.cli._corpus_options import (
    check_links,
    check_paths,
    drop_unset,
    load_fitted_model,
    read_parallel_text,
    report_skipped_pairs,
)
from clfast.cli._tag import fit_tagger
from clfast.cli._terminal import REPORTER, print_message
from clfast.io._corpus import Corpus
from clfast.io._parallel_corpus import read_links
from clfast.tagging import ProjectedTagger, Tagger
from clfast.tagging._base import SequenceTagger


def run(arguments: Namespace) -> None:
    inputs = [arguments.tagger, arguments.file, arguments.target, arguments.links]
    check_paths(inputs, model_output=arguments.output)
    aligner = Aligner(**drop_unset(max_length=arguments.max_length))
    model = ProjectedTagger(
        aligner=aligner, random_state=arguments.seed, verbose=REPORTER.shows_progress
    )
    aligner._check_parameters()
    model._check_parameters()
    # Read first, so that an invalid file is reported before the source tagger is trained.
    source, target = read_parallel_text(arguments)
    if links := arguments.links:
        links = read_links(arguments.links, arguments.encoding)
        check_links(arguments.links, links, source, target)
    tagger = _load_or_train_source_tagger(arguments)
    # The positions in --links count the words between spaces, so that text is not split further.
    if not arguments.links:
        source = retokenize(source, tagger._get_tokenizer_vocabulary())
        target = retokenize(target)
    report_skipped_pairs(source, target, 2**32 if arguments.links else aligner.max_length)
    with warnings.catch_warnings(action="ignore", category=SkippedPairWarning):
        model.fit(source, tagger.predict(source), target, links)
    model.tagger_.column_ = tagger.column_
    save(model.tagger_, arguments.output)
    print_message(f"Projected tags over {len(source):,} pair(s). Wrote {arguments.output}")


def _load_or_train_source_tagger(arguments: Namespace) -> SequenceTagger:
    if is_model_file(arguments.tagger):
        if arguments.column:
            raise ValueError("--column is for a treebank; a model has its column already")
        return load_fitted_model(arguments.tagger, SequenceTagger, "tagger")
    # --encoding is the parallel text's. CoNLL-U is UTF-8 by definition.
    treebank = Corpus.from_path(arguments.tagger, None).require_format("conllu", "brackets")
    tagger = Tagger(random_state=arguments.seed)
    fit_tagger(arguments, tagger, [treebank], [1.0])
    return tagger
