"""A minibatch's gradient, in one piece or in slices on several threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from qfleet.core.experience import Sample
from qfleet.learner.batch import Batch
from qfleet.learner.losses import Loss
from qfleet.learner.precision import MixedNetwork, trainable

type Results = tuple[Tensor, dict[str, Tensor]]  # priorities, and figures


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

    def compute(self, sample: Sample) -> Results:
        """Sets `grad` on the exact weights, for the weighted loss."""

        def of_slice(part: Sample) -> tuple[list[Tensor], Results]:
            return self._differentiate(self._to_device(part), len(sample.keys))

        first, *others = sample.split(self._slices)
        pending = [self._pool.submit(of_slice, other) for other in others]
        gradients, (priority, figures) = of_slice(first)
        for future in pending:
            more_gradients, (more_priority, more_figures) = future.result()
            torch._foreach_add_(gradients, more_gradients)
            priority = torch.cat([priority, more_priority])
            figures = {name: figures[name] + more for name, more in more_figures.items()}
        self._set(gradients)
        return priority, figures

    def compute_whole(self, batch: Batch) -> Results:
        """The same in one piece, for a batch that is on the device."""
        gradients, results = self._differentiate(batch, len(batch.action))
        self._set(gradients)
        return results

    def close(self) -> None:
        self._pool.shutdown()

    def _set(self, gradients: list[Tensor]) -> None:
        for parameter, gradient in zip(self._exact, gradients, strict=True):
            parameter.grad = gradient

    def _differentiate(self, batch: Batch, size: int) -> tuple[list[Tensor], Results]:
        loss = self._loss(batch)
        share = (loss.per_sample * batch.weight).sum() / size
        figures = {
            name: torch.as_tensor(value).detach() * (len(batch.action) / size)
            for name, value in loss.metrics.items()
        }
        found = torch.autograd.grad(share, self._working, materialize_grads=True)
        # In fp32, and in each parameter's own memory order, which a fused optimiser counts on.
        gradients = [
            torch.empty_like(exact).copy_(own)
            for exact, own in zip(self._exact, found, strict=True)
        ]
        return gradients, (loss.priority.detach(), {**figures, "loss": share.detach()})
