"""The estimates that training reports for a fitted TextClassifier."""

from math import isnan, nan

from clfast._tables.label_values import format_label
from clfast._text_classifier.estimator import TextClassifier
from clfast._text_classifier.report import ClassEstimate
from clfast._workflows.reporter import Reporter

#: With more classes, only those with the lowest recall are listed.
MAX_LISTED_CLASSES = 30


def report_estimates(model: TextClassifier, reporter: Reporter) -> None:
    if model.n_duplicates_:
        reporter.log(
            f"Duplicates and near-duplicates count once. Rows left out: {model.n_duplicates_:,}"
        )
    reporter.log(
        f"Estimated accuracy on new texts: {model.estimate_ or 'unknown; label more of each class'}"
    )
    reporter.log(
        f"Always predicting the most frequent class would give {model.majority_accuracy_:.0%}"
    )
    if gain := model.unlabelled_gain_:
        effect = "helped" if gain.low > 0 else "made no measurable difference"
        effect = "did not help" if gain.high < 0 else effect
        reporter.log(
            f"The unlabelled rows {effect}: {100 * gain.gain:+.0f} points "
            f"(90% interval: {100 * gain.low:+.0f} to {100 * gain.high:+.0f})"
        )
    _report_classes(model, reporter)


def _report_classes(model: TextClassifier, reporter: Reporter) -> None:
    priors = model.class_shares_ or {}
    estimates = model.class_estimates_ or dict.fromkeys(priors, ClassEstimate(nan, nan))
    labels = list(priors)
    origin = "stated" if model._has_user_priors else "estimated"
    if model.class_shares is not None and not model._has_user_priors:
        origin += ", because the stated ones include duplicates"
    heading = f"Class priors ({origin}), with the precision and recall to expect"
    if len(labels) > MAX_LISTED_CLASSES:
        labels.sort(key=lambda label: 2 if isnan(recall := estimates[label][1]) else recall)
        heading += (
            f", for the {MAX_LISTED_CLASSES} of {len(labels):,} classes with the lowest recall"
        )
    reporter.log(f"{heading}:")
    # The class comes last, where its script and length cannot misalign the numbers.
    reporter.log("  prior  precision  recall  class")
    for label in labels[:MAX_LISTED_CLASSES]:
        precision, recall = ("-" if isnan(value) else f"{value:.0%}" for value in estimates[label])
        reporter.log(
            f"{priors[label]:7.1%} {precision:>10} {recall:>7}  {format_label(label)[:60]}"
        )
