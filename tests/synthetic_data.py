"""Synthetic data: seeded generators of any size, and Hypothesis strategies for edge cases."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import strategies as st

#: A character of each class that the tokenizer distinguishes.
CHARACTERS = (
    "abcXYZ019 \t\n'_-.,"
    "éÉİıßΣσςжЙ’\u0301\u0300\u0323\u00ad\u00a0\u200b\u200c\u200d·ﬁ½"
    "किड़्ीاَبש\u05b8한\u1112\u1161猫狗かがカー\u3099กินሀ😀"
)
TOPICS = {
    "cats": "cat purr whiskers kitten mouse milk meow claw ológbò 猫".split(),
    "dogs": "dog bark puppy leash bone kennel growl fetch ajá 狗".split(),
    "fish": "fish swim gills scales river trout fin bubble ẹja 鱼".split(),
}
STOP_WORDS = "the a of and is was very quite today again".split()


def make_counts(n_rows=60, n_columns=37, n_classes=3, seed=0):
    """Return non-negative samples, half zeros, with larger values in the features of a class."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    is_informative = np.arange(n_columns) % n_classes == y[:, None]
    X = random.random((n_rows, n_columns)) * (0.5 + is_informative) / np.sqrt(n_columns)
    return X * (random.random(X.shape) < 0.5), y


def make_blobs(n_rows, n_columns, n_blobs, seed=0, cluster_std=0.3):
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_blobs
    return random.normal(random.normal(size=(n_blobs, n_columns))[y], cluster_std), y


def make_two_sources(n_rows=60, n_columns=37, n_classes=3, seed=0):
    """Return counts in which two features have high variance and are far from Gaussian."""
    X, y = make_counts(n_rows, n_columns, n_classes, seed)
    X[:, :2] += np.column_stack([y == 0, np.arange(n_rows) % 2]) * [3, 2]
    return X, y


def make_partly_labelled(n_rows=60, n_columns=37):
    X, y = make_counts(n_rows, n_columns)
    return X, np.where(np.arange(n_rows) % 4 == 0, y, np.nan)


def make_regression(n_rows=60, n_columns=37, seed=0):
    X, _ = make_counts(n_rows, n_columns, seed=seed)
    return X, X @ np.random.default_rng(seed).normal(size=n_columns) + 0.5


def make_topics(n_rows=60, seed=0):
    """Return texts of four topic words and three stop words, and their topics."""
    random = np.random.default_rng(seed)
    labels = [list(TOPICS)[row % len(TOPICS)] for row in range(n_rows)]
    texts = [
        " ".join([*random.choice(TOPICS[label], 4), *random.choice(STOP_WORDS, 3), f"n{row % 997}"])
        for row, label in enumerate(labels)
    ]
    return texts, labels


def make_noisy_topics(n_rows, seed=0, prefix="w"):
    """Return texts of six words, each from its topic's 40 words with probability 0.6."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 3
    words = random.integers(120, size=(n_rows, 6))
    words = np.where(random.random(words.shape) < 0.4, words // 3 * 3 + y[:, None], words)
    texts = [" ".join(f"{prefix}{word}" for word in row) for row in words]
    return texts, np.array(list(TOPICS))[y].tolist()


@st.composite
def matrices(draw, regression=False, weighted=True, min_extra_rows=0):
    """Draw `X`, `y` and keyword arguments of `fit`, at sizes around each SIMD width."""
    n_classes = draw(st.sampled_from([2, 3, 5, 9, 17, 35]))
    shape = n_classes + draw(st.integers(min_extra_rows, 12)), draw(st.integers(2, 140))
    seed = draw(st.integers(0, 2**32 - 1))
    X, y = make_regression(*shape, seed) if regression else make_counts(*shape, n_classes, seed)
    weights = np.random.default_rng(seed).uniform(0.2, 2, len(y)) if draw(st.booleans()) else None
    return (
        sp.csr_array(X) if draw(st.booleans()) else X,
        y,
        {"sample_weight": weights} if weighted else {},
    )


@st.composite
def partly_labelled(draw):
    """Like `matrices`, with -1 for some labels, except the first of each class."""
    X, y, _ = draw(matrices(min_extra_rows=3))
    is_hidden = np.arange(len(y)) % 7 < draw(st.sampled_from([0, 3, 7]))
    is_hidden[np.unique(y, return_index=True)[1]] = False
    return X, np.where(is_hidden, -1, y), {}


@st.composite
def tables(draw):
    """Draw `X`, `y`, weights and `n_values`, with ties, zeros, missing and nominal values."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_rows = draw(st.sampled_from([2, 7, 30, 70, 150]))
    n_classes = draw(st.sampled_from([2, 3, 9]))
    n_values = draw(st.lists(st.sampled_from([0, 0, 0, 2, 3, 12]), min_size=1, max_size=5))
    numbers = random.normal(size=(n_rows, len(n_values))).round(draw(st.sampled_from([0, 1, 3])))
    numbers *= random.random(numbers.shape) < draw(st.sampled_from([0.4, 1]))
    X = np.where(n_values, random.integers(np.maximum(n_values, 1), size=numbers.shape), numbers)
    true_labels = np.floor(X @ random.uniform(0.2, 0.7, len(n_values))).astype(int)
    y = (
        np.where(random.random(n_rows) < 0.8, true_labels, random.integers(9, size=n_rows))
        % n_classes
    )
    y[:2] = 0, 1
    X[random.random(X.shape) < draw(st.sampled_from([0, 0, 0.05, 0.3]))] = np.nan
    weights = [None, random.integers(1, 4, n_rows) * 1.0, random.uniform(0.6, 3, n_rows)]
    return X, np.unique(y, return_inverse=True)[1], weights[draw(st.integers(0, 2))], n_values


def to_frame(X, n_values):
    """Convert `X` from `tables` to a data frame with categorical columns."""
    return pd.DataFrame(
        {
            f"c{index}": pd.Categorical.from_codes(
                np.nan_to_num(X[:, index], nan=-1).astype(int),
                [f"v{code}" for code in range(count)],
            )
            if count
            else X[:, index]
            for index, count in enumerate(n_values)
        }
    )


@st.composite
def low_dimensional_matrices(draw):
    """Like `matrices`, with enough rows for a tree to grow, and few enough for its reference."""
    shape = draw(st.integers(9, 50)), draw(st.integers(1, 4))
    seed = draw(st.integers(0, 2**32 - 1))
    X, y = make_counts(*shape, draw(st.sampled_from([2, 3, 9])), seed)
    weights = np.random.default_rng(seed).uniform(0.2, 2, len(y)) if draw(st.booleans()) else None
    return sp.csr_array(X) if draw(st.booleans()) else X, y, {"sample_weight": weights}


#: Long enough to cross the tokenizer's 64-byte steps and its 15-byte keys.
edge_case_texts = st.lists(
    st.text(CHARACTERS, max_size=9) | st.sampled_from([" ", " internationalisation ", "a b " * 20]),
    max_size=12,
).map("".join)


@st.composite
def corpora(draw):
    texts = [*draw(st.lists(edge_case_texts, max_size=6)), *["one two three four"] * 2]
    return texts, [draw(st.sampled_from(["a", "b", None])) for _ in texts[2:]] + ["a", "b"], {}
