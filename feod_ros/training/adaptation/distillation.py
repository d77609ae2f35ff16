"""Teaching the event stream to give from recorded events the features that it gave from simulated ones.

Every cell of every feature map is a target, so this learns far faster than a few boxes can teach.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from feod_ros.models.base import Network
from feod_ros.size import Size
from feod_ros.training.adaptation.pseudo_labels import EventPartInputs, LabelledSample

CROP = Size(256, 192)
MEASURED_CROPS = 64


class FeatureDistillation:
    def __init__(self, network: Network) -> None:
        self._network, self._original = network, copy.deepcopy(network).requires_grad_(False)

    def loss(self, drawn: Sequence[tuple[LabelledSample, str]], rng: np.random.Generator) -> Tensor:
        """The share of each map's variance that is missed, on one crop of each sample under its condition."""
        real, simulated = _crops(drawn, rng)
        found, wanted = (
            _outputs(network, network.get_submodule("event_stream"), inputs)
            for network, inputs in ((self._network, real), (self._original, simulated))
        )
        missed = [functional.mse_loss(a, b) / (b.float().var() + 1e-6) for a, b in zip(found, wanted, strict=True)]
        return torch.stack(missed).sum()

    @torch.no_grad()
    def match_first_norm(self, samples: Sequence[LabelledSample], rng: np.random.Generator) -> None:
        """Take the sensor's gain and noise floor out of the first layer, by moving its norm's statistics."""
        layers = list(self._network.get_submodule("event_stream").modules())
        conv = next(layer for layer in layers if isinstance(layer, nn.Conv2d))
        norm = next(layer for layer in layers if isinstance(layer, nn.BatchNorm2d))
        crops = _crops([(samples[i], "no_frames") for i in rng.integers(len(samples), size=MEASURED_CROPS)], rng)
        (real_variance, real_mean), (simulated_variance, simulated_mean) = (
            torch.var_mean(_outputs(self._network, conv, inputs)[0], (0, 2, 3)) for inputs in crops
        )
        ratio = (real_variance + norm.eps) / (simulated_variance + norm.eps)
        norm.get_buffer("running_mean").sub_(simulated_mean).mul_(ratio.sqrt()).add_(real_mean)
        norm.get_buffer("running_var").mul_(ratio)


class _Reached(Exception):
    pass


def _outputs(network: Network, module: nn.Module, inputs: EventPartInputs) -> list[Tensor]:
    """Run the event part only as far as `module`."""
    outputs: list[Tensor] = []

    def stop(module: nn.Module, inputs: object, output: Tensor | Sequence[Tensor]) -> None:
        outputs.extend([output] if isinstance(output, Tensor) else output)
        raise _Reached

    with module.register_forward_hook(stop), suppress(_Reached):
        network.event_part(*inputs.ready_for(network))
    return outputs


def _crops(
    drawn: Sequence[tuple[LabelledSample, str]], rng: np.random.Generator
) -> tuple[EventPartInputs, EventPartInputs]:
    """One batch with the recorded events, and the same with the simulated ones."""
    with torch.autocast("cpu", enabled=False):  # Under bfloat16, float16 tensors cannot be joined.
        windows, simulated, ages, *cache = map(torch.cat, zip(*(_crop(*one, rng) for one in drawn), strict=True))
    return EventPartInputs(tuple(cache), windows, ages), EventPartInputs(tuple(cache), simulated, ages)


def _crop(sample: LabelledSample, condition: str, rng: np.random.Generator) -> list[Tensor]:
    whole, (cache, window, age) = np.array(sample.size), sample.inputs[condition]
    size = np.minimum(CROP, whole)
    corner, mirrored = rng.integers(whole - size + 1), rng.random() < 0.5

    def cut(maps: Tensor) -> Tensor:
        if maps.ndim != 4:
            return maps  # Tokens, which join only after the event stream.
        (left, top), (width, height) = np.array([corner, size]) * maps.shape[-1] // whole[0]
        part = maps[..., top : top + height, left : left + width]
        return part.flip(-1) if mirrored else part

    simulated = window if condition == "no_events" else sample.simulated[None]
    return [cut(window), cut(simulated), age, *map(cut, cache)]
