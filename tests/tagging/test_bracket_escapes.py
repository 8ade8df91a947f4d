"""Taggers and grammars treat `-LRB-` and `(` as the same word."""

import pytest
from numpy.testing import assert_array_equal

import clfast
from clfast._nlp.sentences import Sentences
from clfast.grammar import PCFG, Tree
from clfast.neural_network import RNNTagger
from clfast.tagging import HMMTagger, ProjectedTagger, Tagger
from tests.serialization.model_files import read_model_file, write_model_file

LITERAL = ["(", ")", "[", "]", "{", "}", "friend(s)"]
ESCAPED = ["-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-rcb-", "friend-LRB-s-RRB-"]
TAGS = list("ABCDEFG")
parametrize_model_classes = pytest.mark.parametrize(
    "model_class", [Tagger, HMMTagger, RNNTagger, ProjectedTagger, PCFG]
)


def fit_model(model_class, words):
    """Fit on sentences of one word, so that no context can determine a tag."""
    sentences = [[word] for word in words] * 40
    tags = [[tag] for tag in TAGS[: len(words)]] * 40
    model = model_class() if model_class is HMMTagger else model_class(random_state=0)
    if model_class is PCFG:
        pairs = zip(tags, sentences, strict=True)
        return model.fit([Tree("S", (Tree(tag, (word,)),)) for [tag], [word] in pairs])
    if model_class is ProjectedTagger:
        return model.fit(tags, tags, sentences, [[(0, 0)]] * len(tags))
    return model.fit(sentences, tags)


def predict_tags(model, words):
    predictions = model.predict([[word] for word in words])
    if isinstance(model, PCFG):
        return [tree.tagged()[0][1] for tree in predictions]
    return [tag for [tag] in predictions]


@parametrize_model_classes
@pytest.mark.parametrize("training_words", [ESCAPED, LITERAL])
def test_escaped_and_literal_brackets_are_equivalent(model_class, training_words, tmp_path):
    clfast.save(fit_model(model_class, training_words), tmp_path / "model")
    model = clfast.load(tmp_path / "model")
    assert predict_tags(model, ESCAPED) == predict_tags(model, LITERAL) == TAGS
    for name in "predict_proba", "confidence":
        if method := getattr(model, name, None):
            assert_array_equal(method([ESCAPED]), method([LITERAL]))


@parametrize_model_classes
def test_model_from_release_0_3_0_retains_its_distinct_words(model_class, tmp_path, monkeypatch):
    path = tmp_path / "model"
    words = ["-LCB-", "{"]
    # That release neither unescaped the words nor stored the key.
    with monkeypatch.context() as patch:
        patch.setattr(Sentences, "unescape_brackets", lambda sentences: sentences)
        clfast.save(fit_model(model_class, words), path)
    manifest, arrays = read_model_file(path)
    write_model_file(path, manifest.replace("unescapes_brackets", "unused"), arrays)
    clfast.save(clfast.load(path), path)
    assert predict_tags(clfast.load(path), words) == TAGS[:2]
