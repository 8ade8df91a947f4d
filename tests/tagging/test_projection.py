import random

import pytest

from benches import corpora
from clfast.tagging import ProjectedTagger, Tagger
from tests import synthetic_language


def test_projection_is_robust_to_noisy_source_tags():
    source, tags, target, true_tags, _ = synthetic_language.make_parallel_corpus(1500)
    generator = random.Random(0)
    classes = sorted({tag for sentence_tags in tags for tag in sentence_tags})
    noisy_tags = [
        [generator.choice(classes) if generator.random() < 0.3 else tag for tag in sentence_tags]
        for sentence_tags in tags
    ]
    model = ProjectedTagger(random_state=0).fit(source, noisy_tags, target)
    projected_tags = model.project(source, noisy_tags, target)
    assert sum(map(list.__eq__, projected_tags, true_tags, strict=True)) < 300
    assert model.score(*synthetic_language.make_parallel_corpus(200, 1)[2:4]) > 0.98


def test_links_argument_replaces_aligner():
    source, tags, target, true_tags, links = synthetic_language.make_parallel_corpus(60)
    model = ProjectedTagger(random_state=0).fit(source, tags, target, links)
    assert model.aligner_ is None
    assert model.project(source, tags, target, links) == model.predict(target) == true_tags
    assert model.project([["a", "b"]], [["x", None]], [["c", "d", "e"]], [[(0, 2), (1, 0)]]) == [
        [None, None, "x"]
    ]
    with pytest.raises(ValueError, match="links is None; it is required"):
        model.project(source, tags, target)
    with pytest.raises(ValueError, match="pair 60 has the link 0-99"):
        model.fit(source, tags, target, [*links[:-1], [(0, 99)]])
    with pytest.raises(ValueError, match="no word in target is linked"):
        model.fit(source, tags, target, [[]] * 60)


def test_accuracy_of_english_to_french_projection_on_hansards(public_data):
    source, target, _, _ = corpora.load_hansards(20_000)
    tags = (
        Tagger(random_state=0).fit(*corpora.load_tagged_corpus("en_ewt", "train")).predict(source)
    )
    model = ProjectedTagger(random_state=0).fit(source, tags, target)
    assert model.score(*corpora.load_tagged_corpus("fr_sequoia", "test")) > 0.85
