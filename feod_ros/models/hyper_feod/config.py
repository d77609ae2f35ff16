"""Hyper-FEOD's settings, its ablation switches and its two presets."""

from dataclasses import dataclass

from feod_ros.errors import FeodError
from feod_ros.events.representations import Representation
from feod_ros.models.base import NetworkConfig
from feod_ros.models.config import TWO_WHEELERS, VEHICLES


@dataclass(frozen=True, kw_only=True)
class HyperFeodConfig(NetworkConfig):
    """The defaults are the `paper` preset."""

    candidates: int = 300
    nms_iou: float | None = 0.55
    widths: tuple[int, ...] = (32, 64, 128, 256, 384)
    """Of a stream's stages. The last three are P3, P4 and P5."""
    rgb_depths: tuple[int, ...] = (0, 1, 2, 2, 1)
    event_depths: tuple[int, ...] = (0, 1, 1, 1, 0)
    mobilenet: bool = False
    """Whether MobileNetV4 and a top-down pyramid read the frame. `rgb_depths` are then those of P3, P4 and P5."""
    neck_depth: int = 1
    head_width: int = 128
    fusion_width: int = 256
    hypergraph: bool = True
    """Off, the two streams meet in one convolution: the baseline without SHCF."""
    neighbours: tuple[int, ...] = (2, 2, 2, 4, 4, 4, 8, 8)
    """Each expert's k. A single entry gives SHCF without the mixture."""
    keep_ratios: tuple[tuple[float, float], ...] = (
        *((0.05, 0.15), (0.15, 0.3), (0.3, 0.5)) * 2,
        (0.05, 0.25),
        (0.25, 0.5),
    )
    context_stride: int = 1
    """Hyperedges join cells that are pooled over squares of this side, and the router reads those too."""
    active_experts: int = 2
    shared_expert: bool = True
    expert_hidden: int = 1104
    router_temperature: float = 1.0
    event_shortcuts: bool = False
    shortcut_dropout: float = 0.0
    """The share of training samples whose events reach the neck through the hypergraph alone."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.keep_ratios) != len(self.neighbours) or not 1 <= self.active_experts <= len(self.neighbours):
            raise FeodError("each expert needs neighbours and keep_ratios, and active_experts cannot outnumber them")
        if not all(0 < low <= high <= 1 for low, high in self.keep_ratios):
            raise FeodError("each of keep_ratios must be a low and a high share, above 0 and at most 1")
        if self.context_stride not in (1, 2):
            raise FeodError("context_stride must be 1 or 2")
        if self.event_stride * 2 ** len(self.widths) != 32 or self.event_stride != (2 if self.mobilenet else 1):
            raise FeodError("the streams must end at stride 32: 5 widths, or 4 with mobilenet and event_stride 2")
        if len(self.rgb_depths) != (3 if self.mobilenet else len(self.widths)):
            raise FeodError("rgb_depths needs an entry for each of the widths, or three with mobilenet")


PRESETS = {
    "paper": HyperFeodConfig(representation=Representation("event_image", 5, 50_000), input_pixels=640 * 480),
    "shipped": HyperFeodConfig(
        representation=Representation("event_image", 3, 100_000),
        event_stride=2,
        widths=(32, 64, 128, 192),
        rgb_depths=(2, 3, 2),
        event_depths=(1, 2, 2, 1),
        mobilenet=True,
        head_width=96,
        fusion_width=128,
        keep_ratios=(*((0.01, 0.02), (0.02, 0.04), (0.04, 0.06)) * 2, (0.01, 0.03), (0.03, 0.06)),
        context_stride=2,
        shared_expert=False,
        expert_hidden=128,
        event_shortcuts=True,
        shortcut_dropout=0.15,
        candidates=1500,
        full_int8=True,
        lookalikes=(VEHICLES, TWO_WHEELERS),
    ),
}
