"""The only classes that a model file can hold."""

from typing import Any

from clfast._text_classifier.estimator import TextClassifier
from clfast.alignment import Aligner
from clfast.cluster import (
    AgglomerativeClustering,
    FuzzyART,
    HMRFKMeans,
    KMeans,
    MiniBatchKMeans,
    SelfOrganizingMap,
    SphericalKMeans,
)
from clfast.decomposition import PCA, FastICA, TruncatedSVD
from clfast.ensemble import (
    AdaBoostM1Classifier,
    BaggingClassifier,
    DecorateClassifier,
    RandomForestClassifier,
)
from clfast.grammar import DMV, PCFG
from clfast.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
)
from clfast.mixture import GaussianMixture, GaussianMixtureClassifier
from clfast.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from clfast.neighbors import KNeighborsClassifier, NearestNeighbors
from clfast.neural_network import (
    Autoencoder,
    BernoulliRBM,
    CNNClassifier,
    MLPClassifier,
    MLPRegressor,
    RBFNetworkClassifier,
    RNNClassifier,
    RNNTagger,
    TextNetwork,
)
from clfast.reinforcement import QLearning
from clfast.semi_supervised import (
    CoTrainingClassifier,
    EMNaiveBayes,
    LabelSpreading,
    SelfTrainingClassifier,
    TransductiveSVM,
)
from clfast.svm import SVC, LinearSVC
from clfast.tagging import HMMTagger, ProjectedTagger, Tagger
from clfast.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from clfast.transfer import CorpusMixing, MultitaskClassifier, SourcePrior
from clfast.tree import C45Classifier, RuleListClassifier

#: The names are part of the file format.
CLASSES: dict[str, Any] = {
    "AdaBoostM1Classifier": AdaBoostM1Classifier,
    "AgglomerativeClustering": AgglomerativeClustering,
    "Aligner": Aligner,
    "Autoencoder": Autoencoder,
    "BaggingClassifier": BaggingClassifier,
    "BernoulliNB": BernoulliNB,
    "BernoulliRBM": BernoulliRBM,
    "C45Classifier": C45Classifier,
    "CNNClassifier": CNNClassifier,
    "ComplementNB": ComplementNB,
    "CorpusMixing": CorpusMixing,
    "CoTrainingClassifier": CoTrainingClassifier,
    "CountVectorizer": CountVectorizer,
    "DecorateClassifier": DecorateClassifier,
    "DMV": DMV,
    "ElasticNet": ElasticNet,
    "EMNaiveBayes": EMNaiveBayes,
    "FastICA": FastICA,
    "FuzzyART": FuzzyART,
    "GaussianMixture": GaussianMixture,
    "GaussianMixtureClassifier": GaussianMixtureClassifier,
    "GaussianNB": GaussianNB,
    "HashingVectorizer": HashingVectorizer,
    "HMMTagger": HMMTagger,
    "HMRFKMeans": HMRFKMeans,
    "KMeans": KMeans,
    "KNeighborsClassifier": KNeighborsClassifier,
    "LabelSpreading": LabelSpreading,
    "Lasso": Lasso,
    "LinearRegression": LinearRegression,
    "LinearSVC": LinearSVC,
    "LogisticRegression": LogisticRegression,
    "LogisticRegressionCV": LogisticRegressionCV,
    "MiniBatchKMeans": MiniBatchKMeans,
    "MLPClassifier": MLPClassifier,
    "MLPRegressor": MLPRegressor,
    "MultinomialNB": MultinomialNB,
    "MultitaskClassifier": MultitaskClassifier,
    "NearestNeighbors": NearestNeighbors,
    "PCA": PCA,
    "PCFG": PCFG,
    "ProjectedTagger": ProjectedTagger,
    "QLearning": QLearning,
    "RandomForestClassifier": RandomForestClassifier,
    "RBFNetworkClassifier": RBFNetworkClassifier,
    "Ridge": Ridge,
    "RidgeCV": RidgeCV,
    "RNNClassifier": RNNClassifier,
    "RNNTagger": RNNTagger,
    "RuleListClassifier": RuleListClassifier,
    "SelfOrganizingMap": SelfOrganizingMap,
    "SelfTrainingClassifier": SelfTrainingClassifier,
    "SGDClassifier": SGDClassifier,
    "SGDRegressor": SGDRegressor,
    "SourcePrior": SourcePrior,
    "SphericalKMeans": SphericalKMeans,
    "SVC": SVC,
    "Tagger": Tagger,
    "TextClassifier": TextClassifier,
    "TextNetwork": TextNetwork,
    "TfidfTransformer": TfidfTransformer,
    "TfidfVectorizer": TfidfVectorizer,
    "TransductiveSVM": TransductiveSVM,
    "TruncatedSVD": TruncatedSVD,
}
NAMES = {cls: name for name, cls in CLASSES.items()}
