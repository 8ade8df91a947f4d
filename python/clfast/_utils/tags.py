"""Estimator tags for the capabilities that scikit-learn's tags do not describe."""

from dataclasses import dataclass, fields
from typing import Literal, Self

from sklearn.utils import Tags

type Capability = Literal[
    "semi_supervised", "declared_classes", "configurable_marker", "encoded_table"
]

_SKLEARN_FIELDS = [field.name for field in fields(Tags)]


@dataclass(slots=True)
class CapabilityTags(Tags):
    """The tags of a clfast classifier. `has_capability` queries them."""

    #: `fit` learns from the unlabelled samples too.
    semi_supervised: bool = False
    #: `fit` uses the categories of a categorical `y`, including those without samples.
    declared_classes: bool = False
    #: The parameter `unlabelled` sets the value in `y` that marks an unlabelled sample.
    configurable_marker: bool = False
    #: `fit` and the prediction methods accept an `EncodedTable` instead of a data frame.
    encoded_table: bool = False

    @classmethod
    def from_tags(cls, tags: Tags) -> Self:
        """Copy scikit-learn's fields of `tags`. All capabilities are False."""
        return cls(**{name: getattr(tags, name) for name in _SKLEARN_FIELDS})
