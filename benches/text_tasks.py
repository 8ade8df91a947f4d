"""Classification tasks whose classes do not match the dominant clusters of the texts."""

import gzip
import json
import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from benches.datasets import get_data_path, load_news
from benches.text_sets import Split, TextDataset, load_text_dataset

AUTOMATIC_REPLY = (
    "Thank you for your message. I am out of the office until Monday and have limited access to "
    "e-mail. For urgent matters please contact the help desk."
)
REUTERS_TOPICS = "crude", "grain", "trade"
_MAX_BILINGUAL_CHARACTERS = 1200


def _sample_training_set(dataset: TextDataset, n_samples: int) -> TextDataset:
    indices = np.sort(np.random.default_rng(0).permutation(len(dataset.texts))[:n_samples])
    texts = [dataset.texts[index] for index in indices]
    labels = [dataset.labels[index] for index in indices]
    return TextDataset(texts, labels, dataset.test_texts, dataset.test_labels)


def _map_labels(dataset: TextDataset, rename_label: Callable[[str], str]) -> TextDataset:
    return dataset.map_classes({label: rename_label(label) for label in set(dataset.labels)})


def _select_classes(dataset_name: str, *classes: str) -> TextDataset:
    return load_text_dataset(dataset_name).map_classes({label: label for label in classes})


def _build_bilingual_task() -> TextDataset:
    classes = "health", "politics", "sports"
    yoruba = _select_classes("MasakhaNEWS yor", *classes)
    shona = _select_classes("MasakhaNEWS sna", *classes)
    return TextDataset(
        [text[:_MAX_BILINGUAL_CHARACTERS] for text in yoruba.texts + shona.texts],
        yoruba.labels + shona.labels,
        [text[:_MAX_BILINGUAL_CHARACTERS] for text in yoruba.test_texts + shona.test_texts],
        yoruba.test_labels + shona.test_labels,
    )


def _build_reply_task() -> TextDataset:
    def read_split(split: str) -> Split:
        messages = [message.partition("\n\n") for message in load_news(split)[0]]
        is_reply = re.compile(r"^Subject: *Re:", re.MULTILINE | re.IGNORECASE).search
        labels = ["reply" if is_reply(headers) else "new" for headers, _, _ in messages]
        return [body for _, _, body in messages], labels

    return _sample_training_set(TextDataset(*read_split("train"), *read_split("test")), 3000)


def _build_background_class_task() -> TextDataset:
    topics = "sci.med", "rec.autos", "sci.space"
    dataset = _map_labels(
        load_text_dataset("20 Newsgroups"), lambda label: label if label in topics else "other"
    )
    return _sample_training_set(dataset, 3000)


def _build_top_up_task() -> TextDataset:
    dataset = _map_labels(
        load_text_dataset("Banking77"), lambda label: "top-up" if "top" in label else "rest"
    )
    return _sample_training_set(dataset, len(dataset.texts) // 2)


def _build_two_topic_task(n_duplicates: int) -> TextDataset:
    """Append `n_duplicates` unlabelled copies of `AUTOMATIC_REPLY` to the training texts."""
    dataset = _select_classes("20 Newsgroups", "rec.autos", "sci.med")
    texts = dataset.texts + [AUTOMATIC_REPLY] * n_duplicates
    return TextDataset(texts, dataset.labels, dataset.test_texts, dataset.test_labels)


def _build_reuters_task(topic: str) -> TextDataset:
    def read_split(split: str) -> Split:
        with gzip.open(get_data_path(f"reuters/{split}.jsonl.gz"), "rt", encoding="utf-8") as file:
            rows = list(map(json.loads, file))
        labels = [topic if topic in row["labels"] else "rest" for row in rows]
        return [row["text"] for row in rows], labels

    return _sample_training_set(TextDataset(*read_split("train"), *read_split("test")), 5000)


def _build_gratitude_task() -> TextDataset:
    emotions = get_data_path("goemotions/labels.txt").read_text("utf-8").split()
    class_id = str(emotions.index("gratitude"))

    def read_split(split: str) -> Split:
        with gzip.open(get_data_path(f"goemotions/{split}.tsv.gz"), "rt", encoding="utf-8") as file:
            rows = [line.split("\t") for line in file]
        labels = ["gratitude" if class_id in row[1].split(",") else "rest" for row in rows]
        return [row[0] for row in rows], labels

    return _sample_training_set(TextDataset(*read_split("train"), *read_split("test")), 6000)


_BUILDERS: dict[str, Callable[[], TextDataset]] = {
    "Two languages": _build_bilingual_task,
    "Reply": _build_reply_task,
    "Other": _build_background_class_task,
    "Top-up": _build_top_up_task,
    "Two topics": partial(_build_two_topic_task, 0),
    "Two topics, with duplicates": partial(_build_two_topic_task, 2000),
    **{f"Reuters {topic}": partial(_build_reuters_task, topic) for topic in REUTERS_TOPICS},
    "Gratitude": _build_gratitude_task,
}
TASK_NAMES = list(_BUILDERS)


@cache
def load_task(name: str) -> TextDataset:
    """Return the dataset for a name in `TASK_NAMES` or `text_sets.DATASET_NAMES`."""
    return _BUILDERS[name]() if name in _BUILDERS else load_text_dataset(name)
