import importlib.util
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import clfast
from benches.text_sets import load_text_dataset
from clfast import TextClassifier
from clfast.active import TextAdviser
from clfast.cli import main
from clfast.transfer import SourcePrior
from tests.synthetic_data import make_noisy_topics

MINILM_NAME = "sentence-transformers/all-MiniLM-L6-v2"
requires_encoder_extra = pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None, reason="run make test-encoder"
)


class StubEncoder:
    """Maps each word of `make_noisy_topics` to its topic index, regardless of its prefix."""

    def __init__(self, offset=0):
        self.offset = offset

    def encode(self, texts, **_):
        numbers = [[int(word[1:]) for word in text.split() if word[1:].isdigit()] for text in texts]
        counts = [
            np.bincount(np.array(text_numbers, int) % 3, minlength=4) for text_numbers in numbers
        ]
        return np.roll(np.add(counts, [0, 0, 0, 1]), self.offset, axis=1)


@pytest.fixture
def named_encoders(monkeypatch):
    monkeypatch.setattr(
        "clfast._text_classifier.encoder._load_encoder", lambda name: StubEncoder(name != "stub")
    )


def make_partially_labelled_texts(n_rows=300):
    texts, labels = make_noisy_topics(n_rows)
    return texts, labels[:9] + [None] * (n_rows - 9)


def test_encoder_generalizes_to_unseen_words():
    test_set = make_noisy_topics(600, seed=1, prefix="z")
    assert (
        TextClassifier(random_state=0).fit(*make_partially_labelled_texts()).score(*test_set) < 0.6
    )
    assert (
        TextClassifier(encoder=StubEncoder(), random_state=0)
        .fit(*make_partially_labelled_texts())
        .score(*test_set)
        > 0.75
    )
    assert (
        len(
            TextAdviser(make_partially_labelled_texts()[0], encoder=StubEncoder())
            .suggest(make_partially_labelled_texts()[1], 5)
            .rows
        )
        == 5
    )


def test_saved_model_rejects_a_different_encoder(named_encoders, tmp_path):
    texts, labels = make_partially_labelled_texts()
    model = TextClassifier(encoder="stub").fit(texts, labels)
    clfast.save(SourcePrior(model).fit(texts, labels), tmp_path / "revised")
    assert clfast.load(tmp_path / "revised").score(*make_noisy_topics(600, 1, "z")) > 0.75
    clfast.save(model, tmp_path / "model")
    loaded = clfast.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(iter(texts)), model.predict_proba(texts))
    assert loaded.predict([]).shape == (0,)
    with pytest.raises(ValueError, match="'other' is not the one that the model was fitted with"):
        loaded.set_params(encoder="other").predict(texts)
    with pytest.raises(TypeError, match="TextClassifier's encoder"):
        clfast.save(loaded.set_params(encoder=StubEncoder()), tmp_path / "model")


def test_missing_extra_gives_one_line_error(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    (path := tmp_path / "rows.csv").write_text("text,label\ncat,a\ndog,b\n")
    assert main(["train", str(path), "-o", str(tmp_path / "model"), "--encoder", "any"]) == 2
    assert capsys.readouterr().err.endswith("extra: pip install sentence-transformers\n")


@requires_encoder_extra
@pytest.mark.filterwarnings("ignore")
def test_minilm_improves_accuracy_on_intents(public_data, tmp_path):
    intents = load_text_dataset("CLINC150")
    intents = intents.map_classes({name: name for name in sorted(set(intents.labels))[:8]})
    labels = intents.sample_labels_per_class(1, 0)
    test_set = (intents.test_texts, intents.test_labels)
    clfast.save(TextClassifier(encoder=MINILM_NAME).fit(intents.texts, labels), tmp_path / "model")
    model = clfast.load(tmp_path / "model")
    assert model.score(*test_set) > max(
        TextClassifier().fit(intents.texts, labels).score(*test_set), 0.9
    )
    assert len(model.predict(["", "\ud800", "word " * 10**5])) == 3
