"""Exports a policy to ONNX, with its preprocessing, its mask and its actions inside."""

import logging
import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from qfleet.core.errors import needing_extra
from qfleet.core.factories import users_code
from qfleet.core.policy import Policy
from qfleet.core.spaces import MASK, Array, Spaces
from qfleet.results.loading import Code, Opened, PathLike
from qfleet.run_files import output_file

_OUTPUTS = ["action", "q_values"]
_EXAMPLE_BATCH = 2  # an axis of 1 would be taken as fixed


def export(
    run: PathLike,
    onnx: PathLike,
    *,
    latest: bool = False,
    trust_code: bool = False,
    torso: Code | None = None,
) -> dict[str, str]:
    """Writes one .onnx file, which takes batches of any size. Gives each input's type and shape."""
    policy = Opened(run, latest, trust_code, ("export", "--onnx", os.fspath(onnx))).policy(torso)
    with needing_extra("onnx", "Exporting"):
        import onnxscript  # noqa: F401  (which PyTorch exports with)
    examples = _examples(policy.spaces)
    with output_file(Path(onnx), [".onnx"]) as partial:
        program = _trace(_Deployed(policy), examples)
        for node in program.model.graph.all_nodes():  # they hold the paths of this machine
            node.metadata_props.clear()
        program.save(partial, external_data=False)
    return {
        name: f"{each.dtype}{['n', *each.shape[1:]]}".replace("'", "")
        for name, each in examples.items()
    }


class _Deployed(nn.Module):
    """As `Policy.act_batch` and `q_values_batch`, in tensors."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self._spaces = policy.network, policy.spaces
        self.actions = nn.Buffer(torch.from_numpy(policy.spaces.actions.table))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self._spaces.parts, inputs, strict=False)
        # Few of a runtime's operators take the rarer types, so pictures are floats from the start.
        observations = {part.name: each.float() if part.layout else each for part, each in pairs}
        q = self.network(observations | ({MASK: inputs[-1]} if self._spaces.masked else {}))
        return self.actions.index_select(0, q.argmax(dim=1)), q * self.network.value_unit


def _examples(spaces: Spaces) -> dict[str, Array]:
    names = {part.name: f"observation.{part.name}" for part in spaces.parts if part.keys}
    return {
        names.get(name, name): each
        for name, each in spaces.split(spaces.blank(_EXAMPLE_BATCH)).items()
    }


def _trace(deployed: _Deployed, examples: dict[str, Array]) -> torch.onnx.ONNXProgram:
    logger, batch = logging.getLogger("torch.onnx"), torch.export.Dim("n")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists the optional packages that it lacks
    try:
        with warnings.catch_warnings(action="ignore"), users_code("Cannot export this network"):
            program = torch.onnx.export(
                deployed.eval(),
                tuple(map(torch.from_numpy, examples.values())),
                input_names=list(examples),
                output_names=_OUTPUTS,
                dynamic_shapes=(tuple({0: batch} for _ in examples),),
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    return program
