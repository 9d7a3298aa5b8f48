"""A minibatch's gradient, in one piece or in slices on several threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from qfleet.core.experience import Sample
from qfleet.learner.batch import Batch
from qfleet.learner.losses import Loss
from qfleet.learner.precision import MixedNetwork, trainable


class Gradients:
    """PyTorch's own threads meet after every operation, so all stall when an actor takes a core.

    Slices meet once an update. They are added up in order, so the result is repeatable.
    """

    def __init__(
        self,
        network: MixedNetwork,
        to_device: Callable[[Sample], Batch],
        loss: Callable[[Batch], Loss],
        slices: int,
        loss_parameters: list[Tensor],
    ) -> None:
        self._exact = [*trainable(network.exact).values(), *loss_parameters]
        self._working = [*trainable(network.working).values(), *loss_parameters]
        self._to_device, self._loss = to_device, loss
        self._slices = slices
        self._pool = ThreadPoolExecutor(
            slices, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)
        )

    def compute(self, sample: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        """Sets `grad` on the exact weights, for the weighted loss. Gives priorities and figures."""
        size = len(sample.keys)
        first, *others = sample.split(self._slices)
        pending = [self._pool.submit(self._differentiate, other, size) for other in others]
        gradients, priority, figures = self._differentiate(first, size)
        for future in pending:
            more_gradients, more_priority, more_figures = future.result()
            for gradient, more in zip(gradients, more_gradients, strict=True):
                gradient.add_(more)
            priority = torch.cat([priority, more_priority])
            figures = {name: figures[name] + more for name, more in more_figures.items()}
        for parameter, gradient in zip(self._exact, gradients, strict=True):
            parameter.grad = gradient
        return priority, figures

    def close(self) -> None:
        self._pool.shutdown()

    def _differentiate(
        self, part: Sample, size: int
    ) -> tuple[list[Tensor], Tensor, dict[str, Tensor]]:
        batch = self._to_device(part)
        loss = self._loss(batch)
        share = (loss.per_sample * batch.weight).sum() / size
        figures = {
            name: torch.as_tensor(value).detach() * (len(part.keys) / size)
            for name, value in loss.metrics.items()
        }
        pairs = zip(
            self._exact,
            torch.autograd.grad(share, self._working, materialize_grads=True),
            strict=True,
        )
        # In fp32, and in each parameter's own memory order, which a fused optimiser counts on.
        gradients = [torch.empty_like(exact).copy_(gradient) for exact, gradient in pairs]
        return gradients, loss.priority.detach(), {**figures, "loss": share.detach()}
