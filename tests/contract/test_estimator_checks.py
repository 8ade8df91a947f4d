"""Each estimator passes scikit-learn's estimator checks."""

import pytest
from sklearn.utils import estimator_checks

from tests.contract.estimators import MATRIX_ENTRIES, parametrize_text_estimators

EXPECTED_FAILURES = {type(entry.prototype): entry.expected_failures for entry in MATRIX_ENTRIES}


@estimator_checks.parametrize_with_checks(
    [entry.prototype for entry in MATRIX_ENTRIES],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_matrix_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@parametrize_text_estimators
@pytest.mark.parametrize(
    "check_name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_text_estimator_passes_sklearn_api_check(entry, check_name):
    """`parametrize_with_checks` omits almost all checks for an estimator that takes strings."""
    check = getattr(estimator_checks, check_name)
    check(type(entry.prototype).__name__, entry.create_estimator())
