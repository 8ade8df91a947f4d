"""Validation of users' tags, which are encoded as a set of allowed classes for each token."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._nlp.sentences import (
    Sentences,
    as_ordered_iterable,
    check_sentence_counts,
    check_sentence_lengths,
)
from clfast._utils.labels import is_unlabelled
from clfast._utils.typing import BoolArray

type Tag = str | int
#: For each sentence, None or a tag, a set of allowed tags or None for each word.
type TagsLike = Iterable[Iterable[object] | None]


@dataclass(frozen=True)
class AllowedTags:
    """Token `i` may have the `classes` in the mask `tag_sets[set_indices[i]]`."""

    classes: list[Tag]
    set_indices: NDArray[np.uint32]
    tag_sets: BoolArray

    @classmethod
    def from_iterable(
        cls,
        tags: TagsLike,
        sentences: Sentences,
        name: str = "tags",
        extra_classes: Iterable[Tag] = (),
    ) -> AllowedTags:
        """Encode the `tags` of `sentences`. `name` is the parameter name for error messages."""
        tag_lists = list(as_ordered_iterable(tags, name))
        check_sentence_counts(sentences=sentences, **{name: tag_lists})
        for index, sentence_tags in enumerate(tag_lists):
            if type(sentence_tags) is not list and is_unlabelled(sentence_tags):
                n_words = int(sentences.offsets[index + 1] - sentences.offsets[index])
                tag_lists[index] = [None] * n_words
        encoded = _encode_tags(tag_lists, name)
        check_sentence_lengths(sentences=sentences, **{name: encoded})
        members_by_set = [
            _list_members(encoded, set_index, name) for set_index in range(len(encoded.words))
        ]
        classes = {tag for members in members_by_set for tag in members}.union(extra_classes)
        if len({isinstance(tag, str) for tag in classes}) > 1:
            raise TypeError(
                f"{name} contains both strings and numbers; all tags must have the same type, "
                f"but they are {reprlib.repr(classes)}"
            )
        if len(classes) > _core.MAX_TAGS:
            raise ValueError(
                f"{name} has {len(classes):,} distinct tags; the maximum is {_core.MAX_TAGS:,}"
            )
        tag_to_code = {tag: code for code, tag in enumerate(sorted(classes))}
        tag_sets = np.zeros((len(members_by_set), len(tag_to_code)), bool)
        for mask, members in zip(tag_sets, members_by_set, strict=True):
            # An unlabelled token may have any class.
            mask[[tag_to_code[tag] for tag in members] or slice(None)] = True
        return cls(list(tag_to_code), encoded.ids, tag_sets)

    @property
    def kernel_arrays(self) -> _core.AllowedTagArrays:
        return {"set_indices": self.set_indices, "tag_sets": self.tag_sets}

    @property
    def codes(self) -> NDArray[np.intp]:
        """The index in `classes` of each token that has exactly one allowed class, or else -1."""
        is_singleton = self.tag_sets.sum(axis=1) == 1
        return np.where(is_singleton, self.tag_sets.argmax(axis=1), -1)[self.set_indices]

    @property
    def labelled_mask(self) -> BoolArray:
        """Whether each token excludes at least one class."""
        return (self.tag_sets.sum(axis=1) < len(self.classes))[self.set_indices]

    def select(self, token_mask: BoolArray) -> AllowedTags:
        return AllowedTags(self.classes, self.set_indices[token_mask], self.tag_sets)

    def require_two_classes(self, name: str = "tags") -> None:
        if len(self.classes) < 2:
            actual = f"only the tag {self.classes[0]!r}" if self.classes else "no tags"
            raise ValueError(f"{name} contains {actual}; it must have at least two distinct tags")


def _encode_tags(tag_lists: Iterable[object], name: str) -> Sentences:
    try:
        return Sentences.from_hashables(tag_lists, name)
    except TypeError:
        # Sets are unhashable. Checking for them first would double the time for other inputs.
        checked_lists = (
            as_ordered_iterable(tags, f"{name}[{index}]") for index, tags in enumerate(tag_lists)
        )
        hashable_lists = (
            [frozenset(tag) if isinstance(tag, set) else tag for tag in tags]
            for tags in checked_lists
        )
        return Sentences.from_hashables(hashable_lists, name)


def _list_members(encoded: Sentences, set_index: int, name: str) -> list[Tag]:
    """Validate a tag or a set of tags, and return its members. An unlabelled token has none."""
    tag = encoded.words[set_index]
    members = list(tag) if isinstance(tag, frozenset) else [] if is_unlabelled(tag) else [tag]
    if tag == frozenset() or not all(isinstance(member, str | Integral) for member in members):
        raise TypeError(
            f"{encoded.describe_word(set_index, name)}; each tag must be a str, an int, a "
            "non-empty set of allowed tags, or None"
        )
    return [str(member) if isinstance(member, str) else int(member) for member in members]
