"""The paper's three fusion stages and its spatial prior. All tokens are (batch, tokens, width).

With `identity`, a stage starts by passing the frame's tokens on unchanged.
"""

import torch
from torch import Tensor, nn

from feod_ros.models.cmtformer.config import WIDTH
from feod_ros.models.cmtformer.transformer import MLP, attend, zero_layer

FIRST_COEFFICIENT = 0.1


def _coefficient(value: float) -> nn.Parameter:
    return nn.Parameter(torch.tensor([value]))


class ShallowAlignment(nn.Module):
    """SAM, equations 5 and 6."""

    def __init__(self, *, identity: bool) -> None:
        super().__init__()
        self.frame_projection = nn.Linear(WIDTH, WIDTH)
        self.event_projection = nn.Linear(WIDTH, WIDTH)
        self.interaction = MLP(2 * WIDTH, WIDTH, WIDTH)
        self.frame_alpha, self.event_alpha = (_coefficient(1.0 if identity else FIRST_COEFFICIENT) for _ in range(2))
        if identity:
            # A zero layer learns far faster than a zero coefficient in front of it would.
            zero_layer(self.interaction.layers[-1])

    def forward(self, frame: Tensor, event: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.interaction(torch.cat([self.frame_projection(frame), self.event_projection(event)], -1))
        return frame + self.frame_alpha * shared, event + self.event_alpha * shared


class CrossModalEnhancement(nn.Module):
    """CEM, equations 7 to 11. Queries and keys both come from the frame, as the paper writes it."""

    def __init__(self, *, identity: bool) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.edge_extractor = MLP(WIDTH, WIDTH, WIDTH)
        self.texture_lambda = _coefficient(FIRST_COEFFICIENT)
        self.edge_lambda = _coefficient(0.0 if identity else FIRST_COEFFICIENT)

    def forward(self, frame: Tensor, event: Tensor) -> tuple[Tensor, Tensor]:
        texture = attend(self.query(frame), self.key(frame), self.value(event))
        edge = self.edge_extractor(event).sigmoid()
        return frame + self.edge_lambda * edge, event + self.texture_lambda * texture


class LearnableDeepFusion(nn.Module):
    """LDFM, equations 12 to 14.

    Those have no residual, which a frozen decoder needs. So with `identity` their result is added to the frame's
    tokens, and a gate lets each token swap the frame's features for the events'.
    """

    def __init__(self, *, identity: bool) -> None:
        super().__init__()
        self.frame_qkv, self.event_qkv = (nn.Linear(WIDTH, 3 * WIDTH, bias=False) for _ in range(2))
        self.eta = _coefficient(0.5)
        self.gate = nn.Linear(2 * WIDTH, WIDTH) if identity else None
        if self.gate is not None:
            zero_layer(self.gate)
            for projection in (self.frame_qkv, self.event_qkv):
                nn.init.zeros_(projection.weight[2 * WIDTH :])

    def forward(self, frame: Tensor, event: Tensor) -> Tensor:
        from_frame = attend(*self.frame_qkv(frame).chunk(3, -1))
        from_event = attend(*self.event_qkv(event).chunk(3, -1))
        fused = self.eta * from_frame + (1 - self.eta) * from_event
        if self.gate is None:
            return fused
        return frame + fused + self.gate(torch.cat([frame, event], -1)).tanh() * (event - frame)


class SpatialPrior(nn.Module):
    """Equations 15 and 16."""

    def __init__(self, weight: float, query_width: int, *, identity: bool) -> None:
        super().__init__()
        self.mu = weight
        self.projection = nn.Linear(WIDTH, query_width)
        if identity:
            zero_layer(self.projection)

    def forward(self, fused: Tensor, queries: Tensor) -> Tensor:
        """queries: (batch, queries, query width)."""
        return self.mu * self.projection(fused.mean(1, keepdim=True)) + queries
