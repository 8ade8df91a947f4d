"""Vectorizers, which convert documents to sparse feature matrices."""

from typing import TYPE_CHECKING

from clfast._utils.lazy_import import create_lazy_loader

if TYPE_CHECKING:
    from clfast.text._count import CountVectorizer
    from clfast.text._hashing import HashingVectorizer
    from clfast.text._tfidf import TfidfVectorizer
    from clfast.text._tfidf_transformer import TfidfTransformer
else:
    __getattr__, __dir__ = create_lazy_loader(
        __name__,
        CountVectorizer="_count",
        HashingVectorizer="_hashing",
        TfidfTransformer="_tfidf_transformer",
        TfidfVectorizer="_tfidf",
    )

__all__ = ["CountVectorizer", "HashingVectorizer", "TfidfTransformer", "TfidfVectorizer"]
