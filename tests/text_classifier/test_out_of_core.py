import numpy as np
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal

from clfast import _core
from clfast._text_classifier.feature_set import build_analysis
from clfast._text_classifier.feature_union import fit_block
from clfast._text_classifier.out_of_core import StreamReader
from clfast._utils.labels import encode_labels
from clfast.text._validation import to_corpus
from tests.synthetic_data import make_noisy_topics

CONTEXT = _core.CallContext()


class ListStream:
    names = ("b", "a")
    has_more_labels = True

    def __init__(self, partitions):
        self.partitions = partitions
        self.n_labelled = len(partitions["labelled"])
        self.n_unlabelled = len(partitions["unlabelled"])

    def batches(self, partition):
        texts = self.partitions[partition]
        for start in range(0, len(texts), 10):
            batch = pa.chunked_array([texts[start : start + 10]], pa.large_string())
            yield batch, np.full(len(batch), -1 if partition == "unlabelled" else 0)


def build_reader(labelled, unlabelled, held_out):
    stream = ListStream({"labelled": labelled, "unlabelled": unlabelled, "held out": held_out})
    return StreamReader(stream, encode_labels(["a", "b"], None).classes)


def test_streamed_features_equal_those_in_memory():
    texts, _ = make_noisy_topics(300)
    arguments = build_analysis("bigrams", None), to_corpus(texts), 3, CONTEXT
    actual = build_reader(texts[:30], texts[40:], texts[30:40]).fit_block(*arguments)
    expected = fit_block(*arguments)
    assert actual.feature_set.terms.to_list() == expected.feature_set.terms.to_list()
    assert_array_equal(actual.document_counts, expected.document_counts)
    assert_allclose(actual.matrix.toarray(), expected.matrix.toarray())


def test_held_out_texts_have_no_near_duplicate_in_training():
    texts = [" ".join(f"w{index}x{word}" for word in range(20)) for index in range(25)]
    held_out = [texts[0], texts[17] + " thanks", "a new text", "A new text!"]
    actual_texts, actual_codes = build_reader(texts, [], held_out).read_held_out(CONTEXT)
    assert actual_texts == ["a new text"]
    assert actual_codes.tolist() == [1]
