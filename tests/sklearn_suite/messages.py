"""`match=` checks for the tests in which clfast's message differs from scikit-learn's."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class MessageMatcher:
    """Accepts scikit-learn's pattern, or one of the messages listed for the current test."""

    def __init__(self, listed_messages: list[str]) -> None:
        self.listed_messages = listed_messages
        self.unused_messages = set(listed_messages)

    def wrap_assertion(self, assertion: Callable[..., object]) -> Callable[..., object]:
        """Return a replacement for `assertion`, which is `pytest.raises` or `pytest.warns`."""

        @contextmanager
        def expect_message(
            pattern: str, *arguments: object, **keywords: object
        ) -> Iterator[object]:
            with assertion(*arguments, **keywords) as record:
                yield record
            if isinstance(record, warnings.catch_warnings):
                category = record.expected_warning
                messages = [
                    str(warning.message)
                    for warning in record
                    if issubclass(warning.category, category)
                ]
            else:
                messages = [str(record.value)]
            self.check_messages(pattern, messages)

        def dispatch_on_match(
            *arguments: object, match: str | None = None, **keywords: object
        ) -> object:
            if match is None:
                return assertion(*arguments, **keywords)
            return expect_message(match, *arguments, **keywords)

        return dispatch_on_match

    def check_messages(self, pattern: str, messages: list[str]) -> None:
        if any(re.search(pattern, message) for message in messages):
            return
        # The repr of a function contains its memory address, which differs between runs.
        messages = [re.sub(r" at 0x[0-9a-fA-F]+", "", message) for message in messages]
        matched_messages = set(self.listed_messages).intersection(messages)
        assert matched_messages, (
            f"{messages} neither matches {pattern!r} nor is listed in messages.toml"
        )
        self.unused_messages -= matched_messages
