"""Equivalents of `clfast predict` on JSON Lines, implemented with the baseline libraries.

Usage: python baseline_scripts.py LIBRARY MODEL INPUT OUTPUT N_PROCESSES
"""

import json
import multiprocessing
import pickle
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.pool import AsyncResult

CHUNK_BYTES = 4 << 20
#: fastText does not lowercase text or remove punctuation. `bytes.translate` with this table is the
#: fastest way to do both in Python.
_TRANSLATION_TABLE = bytes(
    byte if byte > 127 else ord(char.lower() if char.isalnum() or char == "_" else " ")
    for byte, char in enumerate(map(chr, range(256)))
)

#: Returns the predicted label and its probability for each text.
type Predictor = Callable[[list[str]], tuple[list[str], list[float]]]
#: A global, so that forked workers inherit the model without pickling.
_predict: Predictor


def _encode_fasttext_line(text: str) -> bytes:
    return text.encode().translate(_TRANSLATION_TABLE) + b"\n"


def _load_sklearn_predictor(model_path: str) -> Predictor:
    model = pickle.loads(Path(model_path).read_bytes())

    def predict(texts: list[str]) -> tuple[list[str], list[float]]:
        probabilities = model.predict_proba(texts)
        labels = model.classes_[probabilities.argmax(axis=1)]
        return labels.tolist(), probabilities.max(axis=1).tolist()

    return predict


def _load_fasttext_predictor(model_path: str) -> Predictor:
    import fasttext

    model = fasttext.load_model(model_path)

    def predict(texts: list[str]) -> tuple[list[str], list[float]]:
        lines = list(map(_encode_fasttext_line, texts))
        top_labels, top_probabilities = model.f.multilinePredict(lines, 1, 0.0, "strict")
        return (
            [labels[0][len("__label__") :] for labels in top_labels],
            [float(probabilities[0]) for probabilities in top_probabilities],
        )

    return predict


def _predict_chunk(lines: list[bytes]) -> bytes:
    """Append the prediction to each line, which is faster than serializing the object again."""
    labels, confidences = _predict([json.loads(line)["text"] for line in lines])
    return b"".join(
        b'%s, "predicted": %s, "confidence": %.6f}\n'
        % (line.rstrip()[:-1], json.dumps(label).encode(), confidence)
        for line, label, confidence in zip(lines, labels, confidences, strict=True)
    )


def main(
    library: str, model_path: str, input_path: str, output_path: str, n_processes: str
) -> None:
    global _predict
    loaders = {"scikit-learn": _load_sklearn_predictor, "fastText": _load_fasttext_predictor}
    _predict = loaders[library](model_path)
    with Path(input_path).open("rb") as input_file, Path(output_path).open("wb") as output_file:
        chunks = iter(partial(input_file.readlines, CHUNK_BYTES), [])
        if n_processes == "1":
            output_file.writelines(map(_predict_chunk, chunks))
            return
        with multiprocessing.get_context("fork").Pool(int(n_processes)) as pool:
            pending_results: deque[AsyncResult[bytes]] = deque()
            for chunk in chunks:
                pending_results.append(pool.apply_async(_predict_chunk, [chunk]))
                if len(pending_results) > 2 * int(n_processes):
                    output_file.write(pending_results.popleft().get())
            output_file.writelines(result.get() for result in pending_results)


if __name__ == "__main__":
    main(*sys.argv[1:])
