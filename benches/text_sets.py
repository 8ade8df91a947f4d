"""Labelled text datasets, and label sampling for the semi-supervised experiments."""

import csv
import gzip
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, SupportsInt

import numpy as np

from benches.datasets import get_data_path, load_news, sample_stratified_labels

#: Texts and their labels.
type Split = tuple[list[str], list[str]]
#: Labels in which None marks an unlabelled sample.
type PartialLabels = list[str | None]


@dataclass(frozen=True)
class TextDataset:
    texts: list[str]
    labels: list[str]
    test_texts: list[str]
    test_labels: list[str]

    def sample_labels(self, n_labelled: int, seed: int) -> PartialLabels:
        """Retain a stratified random sample of `n_labelled` training labels."""
        return sample_stratified_labels(self.labels, n_labelled, seed)

    def sample_labels_per_class(self, n_per_class: int, seed: int) -> PartialLabels:
        """Retain up to `n_per_class` random training labels of each class."""
        rng = np.random.default_rng(seed)
        labels = np.array(self.labels)
        indices_by_class = [
            rng.permutation(np.flatnonzero(labels == label))[:n_per_class]
            for label in np.unique(labels)
        ]
        return self.select_labels(np.concatenate(indices_by_class))

    def select_labels(self, indices: Iterable[SupportsInt]) -> PartialLabels:
        """Retain only the training labels at `indices`."""
        selected_indices = set(map(int, indices))
        return [label if i in selected_indices else None for i, label in enumerate(self.labels)]

    def map_classes(self, mapping: dict[str, str]) -> TextDataset:
        """Rename the classes in `mapping`, and drop the samples of all other classes."""

        def map_split(texts: list[str], labels: list[str]) -> Split:
            indices = [i for i, label in enumerate(labels) if label in mapping]
            return [texts[i] for i in indices], [mapping[labels[i]] for i in indices]

        return TextDataset(
            *map_split(self.texts, self.labels), *map_split(self.test_texts, self.test_labels)
        )


def _read_news(split: str) -> Split:
    return load_news(split, headers=False)


def _read_skewed_news(split: str) -> Split:
    """Subsample the newsgroups, in alphabetical order, at rates from 1 down to 0.05."""
    texts, labels = _read_news(split)
    class_indices = np.unique(labels, return_inverse=True)[1]
    sampling_rates = np.geomspace(1, 0.05, 20)[class_indices]
    indices = np.flatnonzero(np.random.default_rng(0).random(len(labels)) < sampling_rates)
    return [texts[i] for i in indices], [labels[i] for i in indices]


def _read_delimited(relative_path: str, text_columns: list[str], delimiter: str = "\t") -> Split:
    with gzip.open(get_data_path(relative_path), "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    texts = ["\n".join(row[column] for column in text_columns) for row in rows]
    return texts, [row["category"] for row in rows]


def _read_masakhanews(language: str, split: str) -> Split:
    if split == "train" and language in ("amh", "hau"):
        split = "train_50_per_label"
    return _read_delimited(f"masakhanews/{language}/{split}.tsv.gz", ["headline", "text"])


def _read_sib200(language: str, split: str) -> Split:
    return _read_delimited(f"sib200/{language}/{split}.tsv.gz", ["text"])


def _read_afrisenti(split: str) -> Split:
    """Test on the development split, since the test split has different class priors."""
    path = get_data_path(f"afrisenti/amh/{'train' if split == 'train' else 'dev'}.tsv.gz")
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [row["tweet"] for row in rows], [row["label"] for row in rows]


def _read_banking77(split: str) -> Split:
    return _read_delimited(f"banking77/{split}.csv.gz", ["text"], ",")


def _read_clinc150(split: str) -> Split:
    path = get_data_path("clinc150/data_full.json.gz")
    samples = json.loads(gzip.decompress(path.read_bytes()))[split]
    return [text for text, _ in samples], [label for _, label in samples]


def _read_movie_reviews(split: str) -> Split:
    """Use every fifth line as the test split."""
    texts = []
    labels = []
    for label in ("neg", "pos"):
        content = gzip.decompress(get_data_path(f"mr/rt-polarity.{label}.gz").read_bytes())
        for line_number, line in enumerate(content.decode("latin-1").rstrip("\n").split("\n"), 1):
            if (line_number % 5 == 0) == (split == "test"):
                texts.append(line)
                labels.append(label)
    return texts, labels


def _read_trec(split: str) -> Split:
    path = get_data_path(f"trec/{'train_5500' if split == 'train' else 'TREC_10'}.label")
    lines = path.read_text("latin-1").rstrip("\n").split("\n")
    return [line.partition(" ")[2] for line in lines], [line.partition(":")[0] for line in lines]


#: The newsgroups of each broad topic, in the two domains of the transfer experiment.
TRANSFER_NEWSGROUPS = {
    "source": {
        "computers": ["comp.graphics", "comp.os.ms-windows.misc"],
        "recreation": ["rec.autos", "rec.sport.baseball"],
        "science": ["sci.crypt", "sci.med"],
        "talk": ["talk.politics.guns", "talk.religion.misc"],
    },
    "target": {
        "computers": ["comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"],
        "recreation": ["rec.motorcycles", "rec.sport.hockey"],
        "science": ["sci.electronics", "sci.space"],
        "talk": ["talk.politics.mideast", "talk.politics.misc"],
    },
}


def load_broad_topics(domain: Literal["source", "target"]) -> TextDataset:
    topic_by_newsgroup = {
        newsgroup: topic
        for topic, newsgroups in TRANSFER_NEWSGROUPS[domain].items()
        for newsgroup in newsgroups
    }
    return load_text_dataset("20 Newsgroups").map_classes(topic_by_newsgroup)


MASAKHANEWS_NAMES = [f"MasakhaNEWS {language}" for language in ("amh", "hau", "sna", "yor")]
_READERS: dict[str, Callable[[str], Split]] = {
    "20 Newsgroups": _read_news,
    "Skewed news": _read_skewed_news,
    **{name: partial(_read_masakhanews, name.split()[1]) for name in MASAKHANEWS_NAMES},
    "SIB-200 amh": partial(_read_sib200, "amh_Ethi"),
    "SIB-200 hau": partial(_read_sib200, "hau_Latn"),
    "AfriSenti amh": _read_afrisenti,
    "CLINC150": _read_clinc150,
    "Banking77": _read_banking77,
    "MR": _read_movie_reviews,
    "TREC": _read_trec,
}
DATASET_NAMES = list(_READERS)


@cache
def load_text_dataset(name: str) -> TextDataset:
    return TextDataset(*_READERS[name]("train"), *_READERS[name]("test"))
