"""The training loop: a constant learning rate until the validation loss stalls, then a linear decay."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from clinical_topics.errors import TrainingError

_WARM_UP_STEPS = 20
_MIN_RELATIVE_IMPROVEMENT = 2e-4  # A smaller relative decrease in the validation loss counts as a stall.


class TrainableNetwork(nn.Module):
    """A module that `train_network` can fit. A batch is any value that `compute_loss` accepts."""

    has_overflow: Tensor | None = None  # `backward` sets it to 1.0 to skip the step, if it scales the loss.

    def get_parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Return lists of parameters, each with the multiplier of its learning rate."""
        return [(list(self.parameters()), 1.0)]

    def compute_loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def backward(self, batch: Any) -> Tensor:
        """Compute the parameters' gradients for `batch`, and return the loss."""
        loss = self.compute_loss(batch)
        loss.backward()
        return loss

    def compute_validation_loss(self, batches: Sequence[Any]) -> float:
        return float(sum(self.compute_loss(batch) for batch in batches)) / len(batches)

    def update_after_step(self, rate_factor: float) -> None:
        """Update the state that AdamW does not. `rate_factor` is the learning rate's multiplier, 0 to 1."""


@dataclass(frozen=True)
class Schedule:
    """Train on at most `max_steps` batches, and check the validation loss every `validation_interval`."""

    max_steps: int
    learning_rate: float
    validation_interval: int = 40
    max_stalled_checks: int = 3


def train_network(
    network: TrainableNetwork,
    batches: Sequence[Any],
    validation_batches: Sequence[Any],
    schedule: Schedule,
    *,
    label: str,
    holdout_batches: Sequence[Any] = (),
) -> list[float]:
    """Fit `network`, leave it in evaluation mode, and return the validation loss at each check.

    The learning rate is constant until the validation loss has not decreased for `max_stalled_checks` checks,
    or half of `max_steps` have run. It then decays to zero over as many steps again, and the state with the
    lowest validation loss is restored.

    `holdout_batches` are training documents that were held out for validation. If there are any, the decay
    phase trains on them too, without validation, and the last state is kept. `label` names the fit in errors.
    """
    optimizers = [(_AdamW(parameters), factor) for parameters, factor in network.get_parameter_groups()]
    batch_stream = _cycle_shuffled(batches)
    losses: list[float] = []
    best_state: dict[str, Tensor] = {}
    step = 0

    def run_steps(rate_factors: Sequence[float], validate: bool) -> None:
        nonlocal step, best_state
        network.train()
        training_loss: Any = 0.0
        for rate_factor in rate_factors:
            step += 1
            rate_factor *= min(1, step / _WARM_UP_STEPS)
            network.zero_grad()
            loss = network.backward(next(batch_stream))
            with torch.no_grad():
                for optimizer, group_factor in optimizers:
                    optimizer.step(group_factor * rate_factor * schedule.learning_rate, network.has_overflow)
                network.update_after_step(rate_factor)
            training_loss += loss.detach()
        network.eval()
        with torch.no_grad():
            validation_loss = network.compute_validation_loss(validation_batches) if validate else 0.0
        if not math.isfinite(float(training_loss) + validation_loss):
            epoch = math.ceil(step / len(batches))
            raise TrainingError(f"{label} diverged in epoch {epoch}. Lower its learning_rate.")
        if validate:
            if not holdout_batches and validation_loss < min(losses, default=math.inf):
                best_state = {name: value.clone() for name, value in network.state_dict().items()}
            losses.append(validation_loss)

    interval = schedule.validation_interval
    while 2 * step < schedule.max_steps and not _is_stalled(losses, schedule.max_stalled_checks):
        run_steps([1.0] * min(interval, math.ceil(schedule.max_steps / 2) - step), bool(validation_batches))
    if holdout_batches:
        batch_stream = _cycle_shuffled([*batches, *holdout_batches])
    decay_factors = np.linspace(1, 0, min(step, schedule.max_steps - step), endpoint=False).tolist()
    for start in range(0, len(decay_factors), interval):
        run_steps(decay_factors[start : start + interval], bool(validation_batches) and not holdout_batches)
    if best_state:
        network.load_state_dict(best_state)
    return losses


class _AdamW:
    """torch's functional AdamW. The class `torch.optim.AdamW` spends seconds importing the compiler."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.states = [
            (parameter, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in parameters
            if parameter.requires_grad
        ]

    def step(self, learning_rate: float, has_overflow: Tensor | None) -> None:
        active_states = [(state[0].grad, *state) for state in self.states if state[0].grad is not None]
        gradients, parameters, means, squares, steps = map(list, zip(*active_states, strict=True))
        constants: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
        flags: dict[str, Any] = {
            "fused": True,
            "amsgrad": False,
            "maximize": False,
            "found_inf": has_overflow,
        }
        adamw(parameters, gradients, means, squares, [], steps, lr=learning_rate, **constants, **flags)


def _is_stalled(losses: list[float], check_count: int) -> bool:
    previous_best = min(losses[:-check_count], default=math.inf)
    threshold = previous_best - _MIN_RELATIVE_IMPROVEMENT * abs(previous_best)
    return len(losses) > check_count and min(losses[-check_count:]) > threshold


def _cycle_shuffled(batches: Sequence[Any]) -> Iterator[Any]:
    while True:
        yield from (batches[index] for index in torch.randperm(len(batches)).tolist())
