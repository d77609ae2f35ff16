"""Multi-scale deformable attention (Zhu et al., Deformable DETR)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from feod_ros.models.cmtformer.config import HEADS, POINTS, WIDTH
from feod_ros.models.cmtformer.grids import level_sizes
from feod_ros.models.tables import Shapes


def sampling_locations(shapes: Shapes, references: Tensor, offsets: Tensor) -> Tensor:
    """Fractions of the image. Offsets from a point count cells; offsets from a box scale with the box."""
    references = references[:, :, None, None, None]
    if references.shape[-1] == 2:
        return references + offsets.float() / level_sizes(shapes, offsets.device)[:, None]
    return references[..., :2] + offsets.float() * references[..., 2:] * (0.5 / offsets.shape[-2])


class Sampler(nn.Module):
    """The weighted sum of bilinear samples, zero outside the image. Back ends put their own in its place.

    values: (batch, tokens, heads, channels). references: float32 (batch or 1, queries, 2 or 4), as x, y[, w, h].
    offsets: (batch, queries, heads, levels, points, 2). logits: (batch, queries, heads, levels * points).
    Returns (batch, queries, heads * channels).
    """

    def forward(self, values: Tensor, shapes: Shapes, references: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
        grids = (2 * sampling_locations(shapes, references, offsets) - 1).transpose(1, 2).flatten(0, 1)
        levels = values.split([rows * columns for rows, columns in shapes], 1)
        weights = logits.softmax(-1).transpose(1, 2).flatten(0, 1)[:, None].chunk(len(shapes), -1)
        sums = []
        for level, shape, grid, weight in zip(levels, shapes, grids.unbind(2), weights, strict=True):
            # The channels stay last in memory, which spares a slow copy.
            maps = level.transpose(1, 2).flatten(0, 1).float().transpose(1, 2).unflatten(-1, shape)
            sums.append((functional.grid_sample(maps, grid, align_corners=False) * weight).sum(-1))
        summed = sum(sums[1:], sums[0]).unflatten(0, (values.shape[0], -1))
        return summed.flatten(1, 2).transpose(1, 2).to(values.dtype)


class DeformableAttention(nn.Module):
    def __init__(
        self, levels: int, width: int = WIDTH, heads: int = HEADS, points: int = POINTS, *, value_bias: bool = True
    ) -> None:
        super().__init__()
        self.heads, self.points = heads, points
        self.sampling_offsets = nn.Linear(width, heads * levels * points * 2)
        self.attention_weights = nn.Linear(width, heads * levels * points)
        self.value_proj = nn.Linear(width, width, value_bias)
        self.output_proj = nn.Linear(width, width)
        self.sampler = Sampler()
        # Each head starts by looking along its own direction, with equal weight on each point.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = functional.normalize(torch.stack([angles.cos(), angles.sin()], -1), math.inf)
        rays = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias.data.copy_(rays.expand(-1, levels, -1, -1).flatten())
        for parameter in (self.sampling_offsets.weight, *self.attention_weights.parameters()):
            nn.init.zeros_(parameter)
        for layer in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(layer.weight)

    def forward(self, queries: Tensor, tokens: Tensor, shapes: Shapes, references: Tensor) -> Tensor:
        values = self.value_proj(tokens).unflatten(-1, (self.heads, -1))
        offsets = self.sampling_offsets(queries).unflatten(-1, (self.heads, len(shapes), self.points, 2))
        logits = self.attention_weights(queries).unflatten(-1, (self.heads, -1))
        return self.output_proj(self.sampler(values, shapes, references, offsets, logits))
