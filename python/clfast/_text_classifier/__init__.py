"""The implementation of TextClassifier. docs/text-classifier.md describes the method."""
