"""Decision trees and rule lists."""

from clfast.tree._c45 import C45Classifier
from clfast.tree._rule_list import RuleListClassifier

__all__ = ["C45Classifier", "RuleListClassifier"]
