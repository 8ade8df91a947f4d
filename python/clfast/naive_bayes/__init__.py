"""Naive Bayes classifiers."""

from clfast.naive_bayes._bernoulli import BernoulliNB
from clfast.naive_bayes._gaussian import GaussianNB
from clfast.naive_bayes._multinomial import ComplementNB, MultinomialNB

__all__ = ["BernoulliNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
