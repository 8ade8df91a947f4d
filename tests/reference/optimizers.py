"""Each optimizer's weight update, and each schedule's rate."""

import numpy as np


class Optimizer:
    def __init__(
        self, solver, shape, momentum=0.9, nesterov=True, betas=(0.9, 0.999), epsilon=1e-8
    ):
        self.solver = solver
        self.momentum = momentum
        self.nesterov = nesterov
        self.betas = betas
        self.epsilon = epsilon
        self.first_moment = np.zeros(shape)
        self.second_moment = np.zeros(shape)

    def compute_adaptive_rates(self, gradient, t, active_mask):
        """Return the factors of the first moments. Only the moments in `active_mask` change."""
        beta_1, beta_2 = self.betas
        first_moment = gradient
        second_moment = self.second_moment + gradient**2
        correction = 1
        if self.solver == "rmsprop":
            second_moment = beta_1 * self.second_moment + (1 - beta_1) * gradient**2
        elif self.solver != "adagrad":
            first_moment = beta_1 * self.first_moment + (1 - beta_1) * gradient
            second_moment = beta_2 * self.second_moment + (1 - beta_2) * gradient**2
            correction = np.sqrt(1 - beta_2**t) / (1 - beta_1**t)
        self.first_moment = np.where(active_mask, first_moment, self.first_moment)
        self.second_moment = np.where(active_mask, second_moment, self.second_moment)
        return active_mask * correction / (np.sqrt(self.second_moment) + self.epsilon)

    def compute_update(self, gradient, rate, t, active_mask=True):
        if self.solver != "sgd":
            return -rate * self.compute_adaptive_rates(gradient, t, active_mask) * self.first_moment
        self.first_moment = self.momentum * self.first_moment - rate * gradient
        return (
            self.momentum * self.first_moment - rate * gradient
            if self.nesterov
            else self.first_moment
        )


def compute_scheduled_rate(name, initial, t, power, n_steps):
    """Return the learning rate of the 1-based step `t`, without plateau reductions."""
    return initial * {"invscaling": t**-power, "linear": 1 - (t - 1) / n_steps}.get(name, 1)


def compute_clip_factor(gradient_norm, max_norm):
    return max_norm / gradient_norm if max_norm and gradient_norm > max_norm else 1
