"""Neural networks."""

from clfast.neural_network._autoencoder import Autoencoder
from clfast.neural_network._classifier import MLPClassifier
from clfast.neural_network._cnn import CNNClassifier
from clfast.neural_network._rbf import RBFNetworkClassifier
from clfast.neural_network._rbm import BernoulliRBM
from clfast.neural_network._regressor import MLPRegressor
from clfast.neural_network._rnn import RNNClassifier, RNNTagger
from clfast.neural_network._text import TextNetwork

__all__ = [
    "Autoencoder",
    "BernoulliRBM",
    "CNNClassifier",
    "MLPClassifier",
    "MLPRegressor",
    "RBFNetworkClassifier",
    "RNNClassifier",
    "RNNTagger",
    "TextNetwork",
]
