"""Texts to terms by regular expressions, and terms to dense matrices."""

import unicodedata
from collections import Counter

import numpy as np
import regex
import scipy.sparse as sp
from sklearn.utils import murmurhash3_32

JOINERS = "'_\u200c\u200d·׳״"
WORD = rf"[\p{{L}}\p{{N}}](?:[\p{{L}}\p{{N}}\p{{M}}]|[{JOINERS}](?=[\p{{L}}\p{{N}}]))*"
UNSPACED = r"(?=\p{L})[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Yi}ー]\p{M}*"
ACCENTS = r"(?<=(?=\p{L})[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{M}+"
INVISIBLE = rf"(?![{JOINERS}\u200b])\p{{Default_Ignorable_Code_Point}}"
BASE_SPELLINGS = str.maketrans("ıøØłŁđɗɖĐƊƉħĦŧŦɓƁƙƘƴƳکیى", "ioOlLdddDDDhHtTbBkKyYكيي", "\u0640")
BASE_SPELLINGS |= str.maketrans({"ß": "ss", "ẞ": "SS", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE"})
ELISION = (
    r"(?ai:[ldjmnstc]|(?:jus|lors|puis|quoi|quel)?qu|un|(?:a|da|de|ne|su|co|que)ll|quest|tutt|anch"
    r"|senz|co[ms]|dov)'([aeiouhyAEIOUHY\xc0-\xff\u0140-\u017f].*)"
)


def normalize(text, *, lowercase, strip_accents, fold):
    if fold:
        text = regex.sub("[’‘ʼ]", "'", regex.sub(INVISIBLE, "", text))
    if strip_accents:
        text = regex.sub(ACCENTS, "", unicodedata.normalize("NFKD", text))
        for consonant, chillu in zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True):
            text = text.replace(f"{consonant}\u0d4d\u200d", chillu)
        text = text.translate(BASE_SPELLINGS)
        if strip_accents == "ascii":
            text = regex.sub(r"[^\x00-\x7f]", "", text)
    text = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower()) if lowercase else text


def tokenize(text):
    for word in regex.findall(WORD, text):
        for run in regex.split(f"((?:{UNSPACED})+)", word):
            letters = regex.findall(UNSPACED, run)
            if run.strip(JOINERS) and not letters:
                yield run.strip(JOINERS)
                if elision := regex.match(ELISION, run.strip(JOINERS)):
                    yield elision[1]
            for index, letter in enumerate(letters):
                if index:
                    yield letters[index - 1] + letter
                if len(letters) == 1 or regex.match(r"\p{Han}", letter):
                    yield letter


def list_ngrams(units, sizes, joiner=""):
    return [
        joiner.join(units[start : start + n]) for n in sizes for start in range(len(units) - n + 1)
    ]


def extract_terms(text, analyzer, ngram_range, lowercase=True, strip_accents=None):
    low, high = ngram_range
    fold = analyzer == "word"
    text = normalize(text, lowercase=lowercase, strip_accents=strip_accents, fold=fold)
    if analyzer == "word":
        return list_ngrams(list(tokenize(text)), range(low, high + 1), " ")
    if analyzer == "char":
        return list_ngrams(regex.sub(r"\s\s+", " ", text), range(low, high + 1))
    padded = [f" {token} " for token in text.split()]
    return [
        gram for word in padded for gram in list_ngrams(word, range(min(low, len(word)), high + 1))
    ]


def count_terms(documents, vocabulary):
    counters = list(map(Counter, documents))
    return np.array([[counter[term] for term in vocabulary] for counter in counters], float)


def apply_weighting(counts, *, sublinear=False, idf=1.0, norm=None):
    values = idf * (np.log(np.where(counts > 0, counts, 1)) + (counts > 0) if sublinear else counts)
    if norm is None:
        return values
    norms = np.linalg.norm(values, int(norm[1]), axis=1, keepdims=True)
    return values / np.where(norms > 0, norms, 1)


def _analyze_documents(model, texts):
    options = model.analyzer, model.ngram_range, model.lowercase, model.strip_accents
    return [extract_terms(text, *options) for text in texts]


def vectorize_counts(model, texts, y=None):
    documents = _analyze_documents(model, texts)
    matrix = count_terms(documents, sorted(set().union(*documents)))
    matrix = matrix[:, (matrix > 0).sum(axis=0) >= model.min_df]
    return matrix.clip(max=1) if model.binary else matrix


def vectorize_tfidf(model, texts, y=None):
    return transform_counts(model, vectorize_counts(model, texts))


def transform_counts(model, X, y=None):
    matrix = X.toarray() if sp.issparse(X) else X
    document_frequencies = (matrix != 0).sum(axis=0) + model.smooth_idf
    idf = np.log((len(matrix) + model.smooth_idf) / document_frequencies.clip(1)) + 1
    return apply_weighting(
        matrix, sublinear=model.sublinear_tf, idf=idf if model.use_idf else 1, norm=model.norm
    )


def vectorize_hashed(model, texts, y=None):
    matrix = np.zeros((len(texts), model.n_features))
    for row, document in zip(matrix, _analyze_documents(model, texts), strict=True):
        for code in map(murmurhash3_32, document):
            sign = -1 if model.alternate_sign and not model.binary and code < 0 else 1
            row[abs(code) % len(row)] += sign
    return apply_weighting(matrix.clip(max=1) if model.binary else matrix, norm=model.norm)
