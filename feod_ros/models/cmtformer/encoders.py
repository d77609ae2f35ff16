"""Each modality's spatial and temporal encoders."""

import torch
from torch import Tensor, nn

from feod_ros.models.cmtformer.config import WIDTH, CMTFormerConfig
from feod_ros.models.cmtformer.deformable import DeformableAttention
from feod_ros.models.cmtformer.grids import cell_centres, sine_positions
from feod_ros.models.cmtformer.transformer import Attention, DecoderLayer, EncoderLayer, zero_layer
from feod_ros.models.tables import Shapes


class DenseEncoder(nn.Module):
    """DETR's encoder."""

    def __init__(self, layers: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(Attention(), hidden, 0.0) for _ in range(layers))

    def forward(self, tokens: Tensor, shapes: Shapes) -> Tensor:
        positions = sine_positions(shapes, tokens, centred=False)
        for layer in self.layers:
            placed = tokens + positions
            tokens = layer(tokens, placed, placed, tokens)
        return tokens


class DeformableEncoder(nn.Module):
    """Deformable DETR's encoder. It returns the tokens of the kept levels only."""

    def __init__(self, config: CMTFormerConfig) -> None:
        super().__init__()
        levels = len(config.strides)
        self.kept_levels = config.kept_levels
        self.level_embed = nn.Parameter(torch.randn(levels, WIDTH))
        self.layers = nn.ModuleList(
            EncoderLayer(DeformableAttention(levels), 1024, config.dropout) for _ in range(config.encoder_layers)
        )

    def forward(self, tokens: Tensor, shapes: Shapes) -> Tensor:
        counts = [rows * columns for rows, columns in shapes]
        levels = torch.cat([row.expand(count, -1) for row, count in zip(self.level_embed, counts, strict=True)])
        positions = sine_positions(shapes, tokens, centred=True) + levels
        centres = cell_centres(shapes, tokens.device)[None]
        for layer in self.layers:
            # The last layer reads every level, but need not update the tokens that are dropped after it.
            start = sum(counts[: -self.kept_levels]) if layer is self.layers[-1] else 0
            queries = tokens[:, start:]
            tokens = layer(queries, queries + positions[start:], tokens, shapes, centres[:, start:])
        return tokens


class TemporalEncoder(nn.Module):
    """Deformable attention whose levels are earlier outputs of the spatial encoder (as in SODFormer)."""

    def __init__(self, config: CMTFormerConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for _ in range(config.temporal_layers):
            # With no bias on the values, an empty slot adds nothing.
            attention = DeformableAttention(config.history_length * config.kept_levels, value_bias=False)
            if config.on_detr:
                zero_layer(attention.output_proj)  # Trained without a history, it stays zero and ignores one.
            self.layers.append(DecoderLayer(attention, 256 if config.on_detr else 1024, config.dropout))

    def forward(self, tokens: Tensor, shapes: Shapes, history: Tensor) -> Tensor:
        """history: (batch, slots, tokens, width)."""
        positions = sine_positions(shapes, tokens, centred=True)
        past = history.detach().flatten(1, 2)
        centres = cell_centres(shapes, tokens.device)[None]
        for layer in self.layers:
            tokens = layer(tokens, positions, past, shapes * int(history.shape[1]), centres)
        return tokens


class SpatialTemporalEncoder(nn.Module):
    def __init__(self, spatial: nn.Module, temporal: TemporalEncoder | None, kept_levels: int) -> None:
        super().__init__()
        self.spatial, self.temporal, self.kept_levels = spatial, temporal, kept_levels

    def forward(self, tokens: Tensor, shapes: Shapes, history: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded tokens, and their entry for the history."""
        memory = self.spatial(tokens, shapes)
        if self.temporal is None:
            return memory, memory
        return self.temporal(memory, shapes[-self.kept_levels :], history), memory


class EncoderPair(nn.Module):
    """The two modalities' encoders, which do not depend on each other: a GPU runs them side by side."""

    def __init__(
        self, frame: SpatialTemporalEncoder, event: SpatialTemporalEncoder, frame_is_done: bool = False
    ) -> None:
        """`frame_is_done` says that the frame's tokens come already encoded."""
        super().__init__()
        self.frame, self.event, self.frame_is_done = frame, event, frame_is_done

    def forward(self, frame: Tensor, event: Tensor, shapes: Shapes, history: Tensor) -> tuple[Tensor, ...]:
        """history: (batch, slots, 2, tokens, width). Returns the frame's tokens and memory, then the events'."""
        encoded = (frame, frame) if self.frame_is_done else self.frame(frame, shapes, history[:, :, 0])
        return *encoded, *self.event(event, shapes, history[:, :, 1])


def build_encoders(config: CMTFormerConfig) -> EncoderPair:
    def encoder(spatial: nn.Module, *, temporal: bool = True) -> SpatialTemporalEncoder:
        wanted = temporal and config.history_length > 0
        return SpatialTemporalEncoder(spatial, TemporalEncoder(config) if wanted else None, config.kept_levels)

    if config.on_detr:
        frame = encoder(DenseEncoder(6, 2048), temporal=False)
        return EncoderPair(frame, encoder(DenseEncoder(config.encoder_layers, 1024)), config.detr_per_frame)
    return EncoderPair(encoder(DeformableEncoder(config)), encoder(DeformableEncoder(config)))
