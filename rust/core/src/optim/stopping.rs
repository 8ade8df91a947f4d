//! Early stopping on a plateau of the loss.

/// Detects that the loss has stopped decreasing.
#[derive(Debug, Clone, Copy)]
pub struct PlateauDetector {
    tolerance: f64,
    n_iter_no_change: usize,
    best_loss: f64,
    no_improvement_count: usize,
}

impl PlateauDetector {
    /// Creates a detector for `n_iter_no_change` consecutive epochs that each improve on the best
    /// loss by less than `tolerance`.
    pub fn new(tolerance: f64, n_iter_no_change: usize) -> Self {
        Self { tolerance, n_iter_no_change, best_loss: f64::INFINITY, no_improvement_count: 0 }
    }

    /// Records the loss of an epoch. Returns whether it completes a plateau, which resets the
    /// count.
    pub fn record_loss(&mut self, loss: f64) -> bool {
        if loss > self.best_loss - self.tolerance {
            self.no_improvement_count += 1;
        } else {
            self.no_improvement_count = 0;
        }
        self.best_loss = self.best_loss.min(loss);
        let is_plateau = self.no_improvement_count >= self.n_iter_no_change;
        if is_plateau {
            self.no_improvement_count = 0;
        }
        is_plateau
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plateau_requires_consecutive_epochs_without_improvement() {
        let mut detector = PlateauDetector::new(0.1, 2);
        let actual = [5.0, 4.95, 4.0, 4.5, 3.95, 3.95].map(|loss| detector.record_loss(loss));
        assert_eq!(actual, [false, false, false, false, true, false]);
    }
}
