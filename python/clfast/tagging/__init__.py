"""Sequence taggers, which predict a tag for each word of a sentence."""

from clfast.tagging._crf import Tagger
from clfast.tagging._hmm import HMMTagger
from clfast.tagging._projected import ProjectedTagger

__all__ = ["HMMTagger", "ProjectedTagger", "Tagger"]
