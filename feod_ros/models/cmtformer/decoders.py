"""The decoders. Boxes are float32 centre x, centre y, width and height, as fractions of the image."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from feod_ros.models.cmtformer.config import WIDTH, CMTFormerConfig
from feod_ros.models.cmtformer.deformable import DeformableAttention
from feod_ros.models.cmtformer.grids import sine_positions
from feod_ros.models.cmtformer.transformer import MLP, Attention, DecoderLayer, zero_layer
from feod_ros.models.detr_weights import COCO_IDS
from feod_ros.models.tables import Shapes

BACKGROUND_LOGIT = -math.log(99)
"""An untrained class starts with a probability of 0.01."""


class DeformableDecoder(nn.Module):
    """Deformable DETR's one-stage decoder, with heads that its layers share."""

    def __init__(self, config: CMTFormerConfig) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(config.queries, 2 * WIDTH))
        self.reference_points = nn.Linear(WIDTH, 2)
        self.layers = nn.ModuleList(
            DecoderLayer(DeformableAttention(config.kept_levels), 1024, config.dropout)
            for _ in range(config.decoder_layers)
        )
        self.class_embed = nn.Linear(WIDTH, len(config.class_names))
        self.bbox_embed = MLP(WIDTH, WIDTH, WIDTH, 4)
        nn.init.xavier_uniform_(self.reference_points.weight)
        nn.init.constant_(self.class_embed.bias, BACKGROUND_LOGIT)
        zero_layer(self.bbox_embed.layers[-1])
        nn.init.constant_(self.bbox_embed.layers[-1].bias[2:], -2.0)

    def initial_queries(self) -> Tensor:
        return self.queries

    def forward(self, queries: Tensor, tokens: Tensor, shapes: Shapes) -> tuple[Tensor, Tensor]:
        """Logits (layers, batch, queries, classes) and boxes: every layer's in training, else the last one's."""
        positions, targets = (half.contiguous() for half in queries.chunk(2, -1))
        anchors = self.reference_points(positions).float()
        references = anchors.sigmoid()
        states = []
        for layer in self.layers:
            targets = layer(targets, positions, tokens, shapes, references)
            states.append(targets)
        hidden = torch.stack(states) if self.training else targets[None]
        boxes = (self.bbox_embed(hidden).float() + functional.pad(anchors, (0, 2))).sigmoid()
        return self.class_embed(hidden).float(), boxes


class DetrDecoder(nn.Module):
    """DETR's decoder and heads, which answer for those of our classes that COCO has."""

    class_columns: Tensor
    floors: Tensor

    def __init__(self, class_names: Sequence[str], untrained_score: float = 0.0) -> None:
        """`untrained_score` is for classes that COCO lacks. From near 0, fine-tuning would have far to climb."""
        super().__init__()
        self.queries = nn.Parameter(torch.randn(100, WIDTH))
        self.layers = nn.ModuleList(DecoderLayer(Attention(), 2048, 0.0) for _ in range(6))
        self.layernorm = nn.LayerNorm(WIDTH)
        self.class_embed = nn.Linear(WIDTH, 92)
        self.bbox_embed = MLP(WIDTH, WIDTH, WIDTH, 4)
        # COCO has no class 0, so DETR never predicts it.
        columns = torch.tensor([COCO_IDS.get(name, 0) for name in class_names])
        self.register_buffer("class_columns", columns, persistent=False)
        self.register_buffer("floors", untrained_score * (columns == 0), persistent=False)

    def initial_queries(self) -> Tensor:
        return functional.pad(self.queries, (0, WIDTH))

    def forward(self, queries: Tensor, tokens: Tensor, shapes: Shapes) -> Tensor:
        """Each query's state: (batch, 100, width)."""
        positions, targets = (half.contiguous() for half in queries.chunk(2, -1))
        keys = tokens + sine_positions(shapes, tokens, centred=False)
        for layer in self.layers:
            targets = layer(targets, positions, keys, tokens)
        return self.layernorm(targets)

    def heads(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's probabilities (batch, 100, classes) and its box."""
        scores = self.class_embed(hidden).float().softmax(-1).index_select(-1, self.class_columns) + self.floors
        return scores, self.bbox_embed(hidden).float().sigmoid()
