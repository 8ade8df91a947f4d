"""Word alignment of sentences and their translations."""

from typing import TYPE_CHECKING

from clfast._utils.lazy_import import create_lazy_loader

if TYPE_CHECKING:
    from clfast.alignment._aligner import Aligner
    from clfast.alignment._links import alignment_error_rate, symmetrize
else:
    __getattr__, __dir__ = create_lazy_loader(
        __name__, Aligner="_aligner", alignment_error_rate="_links", symmetrize="_links"
    )

__all__ = ["Aligner", "alignment_error_rate", "symmetrize"]
