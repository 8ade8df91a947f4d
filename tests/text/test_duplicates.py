import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from clfast import TextClassifier, _core
from clfast._workflows.text_embedding import TextEmbedding
from clfast.active import TextAdviser
from clfast.cluster import KMeans
from clfast.evaluation import PartlyLabelledKFold, learning_curves
from clfast.text._cleaning import TextCleaner
from clfast.text._duplicates import find_duplicates
from clfast.text._validation import to_corpus
from tests.reference import duplicates as reference
from tests.synthetic_data import make_noisy_topics, make_topics

FOOTER = " ".join(f"legal{index}" for index in range(200))


def group_texts(texts):
    return find_duplicates(to_corpus(texts), _core.CallContext())


def generate_variants(n_texts, n_variants, n_words, seed, n_edits=1):
    """Return consecutive variants of random texts, each with `n_edits` words replaced."""
    rng = np.random.default_rng(seed)
    word_ids = rng.integers(10**6, size=(n_texts, n_words)).repeat(n_variants, axis=0)
    for variant in word_ids:
        variant[rng.integers(n_words, size=n_edits)] = rng.integers(10**6, size=n_edits)
    return [" ".join(f"w{word_id}" for word_id in variant) for variant in word_ids]


@given(n_words=st.integers(1, 70), n_edits=st.integers(0, 4), seed=st.integers(0, 1000))
def test_groups_equal_reference(n_words, n_edits, seed, simd_level):
    texts = generate_variants(6, 3, n_words, seed, n_edits)
    assert group_texts(texts).near.tolist() == reference.find_groups(texts).tolist()


def test_case_accents_and_punctuation_do_not_distinguish_texts():
    duplicates = group_texts(
        ["Très bien!", "tres  BIEN", " Très bien!\n", "😀", "😡", "😀", "", " "]
    )
    assert duplicates.near.tolist() == [0, 0, 0, 3, 4, 3, 6, 6]
    assert duplicates.exact.tolist() == [0, 1, 0, 3, 4, 3, 6, 6]


def test_common_footer_does_not_merge_different_messages():
    texts = [f"{text} {FOOTER}" for text in generate_variants(100, 1, 12, 0)]
    assert len(set(group_texts(texts).near)) == 100


def test_template_with_varying_number_is_one_group():
    assert set(group_texts([f"ticket {number} {FOOTER}" for number in range(500)]).near) == {0}


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([-1, -1, -1, -1], [0]),
        ([-1, -1, 0, 0], [2]),
        ([0, 1, -1, -1], [0, 1]),
        ([0, 1, 1, 1], [0, 1]),
    ],
)
def test_select_distinct_retains_labels(codes, expected):
    assert group_texts(["same text"] * 4).select_distinct(np.array(codes)).tolist() == expected


def test_select_distinct_drops_minority_label():
    codes = np.array([0, 1, 1, 0])
    assert group_texts(["same text"] * 3 + ["another"]).select_distinct(codes).tolist() == [1, 3]


def test_near_duplicates_are_not_split_between_train_and_test():
    texts = generate_variants(40, 5, 40, 0)
    labels = [None if index % 5 == 4 else index // 5 % 2 for index in range(200)]
    test_indices = []
    for train, test in PartlyLabelledKFold(4).split(texts, labels):
        assert not {*train // 5} & {*test // 5}
        test_indices += test.tolist()
    assert sorted(test_indices) == [index for index in range(200) if index % 5 != 4]


def test_explicit_groups_are_not_split_between_train_and_test():
    groups = np.array(list("abcdef")).repeat(3)
    for train, test in PartlyLabelledKFold(3).split(np.zeros((18, 2)), [0, 1] * 9, groups):
        assert len(test) == 6
        assert not {*groups[train]} & {*groups[test]}


def test_fewer_distinct_texts_than_folds_warns():
    with pytest.warns(UserWarning, match="copies of 2 texts"):
        splits = list(PartlyLabelledKFold(3).split(["cat", "dog"] * 9, ["c", "d"] * 9))
    assert [len(test) for _, test in splits] == [6, 6, 6]


def test_learning_curve_on_duplicates_with_random_labels_is_at_chance_level():
    texts, _ = make_noisy_topics(100)
    labels = np.random.default_rng(0).choice(["a", "b"], 100).tolist()
    methods = {"text": TextClassifier(features="words")}
    curves = learning_curves(methods, texts * 5, labels * 5, sizes=[1.0], n_folds=3, n_repeats=1)
    assert curves.scores["text"].mean() < 0.7


def test_suggestions_contain_at_most_one_text_per_group():
    texts = make_topics(100)[0] + [f"ticket {number} {FOOTER}" for number in range(300)]
    suggested_indices = TextAdviser(texts).suggest([None] * 400, 60).rows
    assert len(suggested_indices) == 60
    assert sum(index >= 100 for index in suggested_indices) <= 1


@pytest.mark.parametrize(
    "contaminate",
    [
        lambda text: f"{text}\n-- \n{FOOTER}",
        lambda text: f"{text} https://example.org/{FOOTER.replace(' ', '/')}?id={len(text)}",
        lambda text: '<div class="post"><p>' + text.replace(" ", "&nbsp;<br/>") + "</p></div>",
        lambda text: "No comment, thank you" if len(text) % 2 else "Does not apply",
    ],
    ids=["footer", "url", "html", "canned responses"],
)
def test_clusters_match_topics_despite_boilerplate(contaminate):
    texts, labels = make_noisy_topics(1800)
    texts = [
        " ".join(texts[start + offset : start + 18 : 3])
        for start in range(0, 1800, 18)
        for offset in range(3)
    ]
    labels = labels[:300]
    is_contaminated = np.random.default_rng(0).random(300) < 0.3
    texts = [
        contaminate(text) if should_contaminate else text
        for text, should_contaminate in zip(texts, is_contaminated, strict=True)
    ]
    embedding = TextEmbedding.from_texts(texts, 3)
    clusters = (
        KMeans(3, n_init=10, random_state=0).fit(embedding.points).labels_[embedding.point_indices]
    )
    assert adjusted_rand_score(np.array(labels)[~is_contaminated], clusters[~is_contaminated]) > 0.9


def generate_short_messages(n_messages):
    """Return distinct messages of 5 to 10 words, with a common prefix."""
    return [
        "what is my "
        + " ".join(
            f"{'abcdefghij'[index % 10] * (index // 10 + 2)}{suffix}"
            for suffix in "tuvwxyz"[: 2 + index % 6]
        )
        for index in range(n_messages)
    ]


def test_common_footer_does_not_merge_short_messages_transitively():
    messages = generate_short_messages(100)
    texts = [f"{variant} {FOOTER}" for variant in messages + [text.upper() for text in messages]]
    assert group_texts(texts).near.tolist() == [*range(100)] * 2


def test_template_with_a_name_and_a_timestamp_is_one_group():
    names = [text.split()[3] for text in generate_short_messages(100)]
    texts = [
        f"Dear {name} {name}son, on 2024-{index}-{2 * index} {3 * index}:{5 * index} {FOOTER}"
        for index, name in enumerate(names)
    ]
    assert set(group_texts(texts).near) == {0}


def test_texts_with_equal_tokens_stay_grouped_if_other_near_duplicates_disagree():
    texts = [f"{word} {FOOTER}" for word in ("yes", "Yes!", "no", "NO")]
    assert group_texts(texts).get_groups(np.array([0, 0, 1, 1])).tolist() == [0, 0, 2, 2]


def test_cleaner_retains_the_last_words_before_a_footer():
    texts = [
        f"message {index} about {'cats' if index % 3 else 'dogs'} {FOOTER}" for index in range(90)
    ]
    cleaned = TextCleaner(texts).clean(texts)
    assert [text.split() for text in cleaned[:1]] == [["message", "0", "about", "dogs"]]
