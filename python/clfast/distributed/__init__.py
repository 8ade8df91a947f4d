"""Fits and predictions on Dask collections. See docs/distributed.md."""

from typing import TYPE_CHECKING

from clfast._utils.lazy_import import create_lazy_loader

if TYPE_CHECKING:
    from clfast.distributed._apply import predict, transform
    from clfast.distributed._fit import fit
else:
    __getattr__, __dir__ = create_lazy_loader(
        __name__, fit="_fit", predict="_apply", transform="_apply"
    )

__all__ = ["fit", "predict", "transform"]
