"""Sentence, parse tree and emission model types for taggers, grammars and aligners."""
