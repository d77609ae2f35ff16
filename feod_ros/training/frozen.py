"""Parts that are not trained, at inference speed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from feod_ros.backends.availability import backend_problem
from feod_ros.backends.cuda.trunk import fused_trunk
from feod_ros.backends.parts import folded
from feod_ros.models.base import FrameCache, Network
from feod_ros.size import Size


def fuse_for_training(trunk: nn.Module) -> None:
    """In training mode the trunk, which is on a GPU, runs a fused copy. INT8 ranges are measured on its own layers."""
    fused, plain = fused_trunk(trunk), trunk.forward

    def forward(images: Tensor) -> list[Tensor]:
        return fused(images.half()) if trunk.training else plain(images)

    trunk.forward = forward


class FrozenFramePart:
    """A network's frame part as it is now, with no gradient.

    On a CPU it runs in INT8, as it will in the node. That is three times as fast, and the rest learns its rounding.
    """

    def __init__(self, network: Network) -> None:
        self._network = folded(network)
        self._int8 = bool(network.activations) and not backend_problem("openvino")
        self._compiled: dict[Size, tuple[Callable[[Tensor], FrameCache], FrameCache]] = {}

    def stand_in(self, *networks: Network) -> None:
        for network in networks:
            network.frame_part = self  # type: ignore[method-assign, assignment]

    @torch.no_grad()
    def __call__(self, frames: Tensor) -> FrameCache:
        if frames.is_cuda or not self._int8:
            return self._network.frame_part(frames)
        run, of_black = self._for(Size(frames.shape[2], frames.shape[1]))
        caches = [run(frame) if frame.any() else of_black for frame in frames.round().byte().split(1)]
        return tuple(_batched(tensors) for tensors in zip(*caches, strict=True))

    def _for(self, size: Size) -> tuple[Callable[[Tensor], FrameCache], FrameCache]:
        if size not in self._compiled:
            from feod_ros.backends.openvino_build import int8_frame_part

            with torch.autocast("cpu", enabled=False):
                run = int8_frame_part(self._network, size, torch.get_num_threads())
            self._compiled[size] = run, run(torch.zeros(1, size.height, size.width, 3, dtype=torch.uint8))
        return self._compiled[size]


def _batched(tensors: tuple[Tensor, ...]) -> Tensor:
    batch = torch.cat([tensor.bfloat16() for tensor in tensors] if torch.is_autocast_enabled("cpu") else tensors)
    return batch.contiguous(memory_format=torch.channels_last) if batch.ndim == 4 else batch
