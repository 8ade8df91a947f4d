"""The stopping rule of EM loops that are driven from Python."""

from collections.abc import Iterator

from clfast._utils.progress import open_progress_bar


def iterate_until_converged(
    objectives: list[float], max_iter: int, tol: float, *, show: bool
) -> Iterator[int]:
    """Yield iteration indices until the relative change of the objective is below `tol`.

    The caller appends a log-likelihood, which is negative, to `objectives` in each iteration.
    """
    with open_progress_bar("EM", show=show and max_iter > 0) as report_progress:
        for iteration in range(max_iter):
            yield iteration
            if report_progress:
                report_progress((iteration + 1) / max_iter)
            if len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < -tol * objectives[-1]:
                return
