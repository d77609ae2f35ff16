"""A network made ready for a compiler: norms folded away, and each part a module from tensors to tensors."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from feod_ros.models.base import FrameCache, Network
from feod_ros.models.layers import ConvNorm
from feod_ros.size import Size

Part = Callable[..., Sequence[Tensor]]
"""`FramePart`, `EventPart`, or what a compiler made of one."""


class FoldedConv(nn.Module):
    """A `ConvNorm` whose norm has become the convolution's scale and bias, or a plain convolution."""

    def __init__(self, layer: ConvNorm | nn.Conv2d) -> None:
        super().__init__()
        self.conv = fuse_conv_bn_eval(layer.conv, layer.norm) if isinstance(layer, ConvNorm) else layer
        self.relu = isinstance(layer, ConvNorm) and layer.relu

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        features = self.conv(features)
        if shortcut is not None:
            features = features + shortcut
        return functional.relu(features) if self.relu else features


def replace_modules(root: nn.Module, kind: Any, replacement: Callable[[str, Any], nn.Module], prefix: str = "") -> None:
    """Put `replacement(name, module)` in the place of every outermost submodule of that kind."""
    for child_name, child in root.named_children():
        name = prefix + child_name
        if isinstance(child, kind):
            setattr(root, child_name, replacement(name, child))
        else:
            replace_modules(child, kind, replacement, f"{name}.")


def folded(network: Network) -> Network:
    """A copy for inference. It shares the other weights' storage: replace them, never write into them."""
    shared: dict[int, Any] = {id(weight): nn.Parameter(weight.data, False) for weight in network.parameters()}
    shared |= {id(tensor): tensor for tensor in (*network.buffers(), *network.activations.values())}
    network = copy.deepcopy(network, shared).eval()
    replace_modules(network, ConvNorm, lambda _, layer: FoldedConv(layer))
    return network.eval().requires_grad_(False)


class FramePart(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.dtype = next(network.parameters()).dtype
        self.eval()

    def forward(self, frame: Tensor) -> FrameCache:
        return self.network.frame_part(frame.to(self.dtype))  # TensorRT can do nothing with uint8 but cast it.


class EventPart(nn.Module):
    """(window, frame_age, [history,] *cache) to (detections, scores, boxes, [memory])."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, window: Tensor, frame_age: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        history, cache = (rest[0], rest[1:]) if self.network.config.history_length else (None, rest)
        predictions = self.network.event_part(cache, window, frame_age, history)
        outputs = self.network.decode(predictions), predictions.scores, predictions.boxes
        return outputs if predictions.memory is None else (*outputs, predictions.memory)


def example_inputs(network: Network, input_size: Size) -> dict[str, Tensor]:
    """Zeros for one sample: `frame`, `window`, `frame_age` and, if the network has one, `history`."""
    config = network.config
    grid = config.event_grid(input_size)
    inputs = {
        "frame": torch.zeros(1, input_size.height, input_size.width, 3, dtype=torch.uint8),
        "window": torch.zeros(1, config.representation.channels, grid.height, grid.width),
        "frame_age": torch.zeros(1),
    }
    if config.history_length:
        inputs["history"] = torch.zeros(1, config.history_length, *network.memory_shape(input_size))
    return inputs


def event_inputs(inputs: Mapping[str, Tensor], cache: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The arguments of `EventPart`."""
    return *(tensor for name, tensor in inputs.items() if name != "frame"), *cache
