"""Post-norm transformer layers, under the names that DETR's checkpoints use."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from feod_ros.models.cmtformer.config import HEADS, WIDTH


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int = HEADS) -> Tensor:
    """softmax(QKᵀ/√d)V for each head, on (batch, tokens, width)."""
    query, key, value = (tokens.unflatten(-1, (heads, -1)).transpose(1, 2) for tokens in (query, key, value))
    if query.is_cpu and query.dtype == torch.bfloat16:  # There the fused kernel is up to five times slower.
        attended = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
    else:
        attended = functional.scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).flatten(2)


def zero_layer(layer: nn.Linear) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


class Attention(nn.Module):
    def __init__(self, width: int = WIDTH, heads: int = HEADS) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self.out_proj(attend(self.q_proj(query), self.k_proj(key), self.v_proj(value), self.heads))


class MLP(nn.Module):
    """Linear layers through the given widths, with ReLU between them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, features: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            features = functional.relu(layer(features))
        return last(features)


class AddNorm(nn.LayerNorm):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, update: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(tokens + self.dropout(update))


class EncoderLayer(nn.Module):
    def __init__(self, attention: nn.Module, hidden: int, dropout: float) -> None:
        super().__init__()
        self.self_attn = attention
        self.self_attn_layer_norm = AddNorm(WIDTH, dropout)
        self.ffn = MLP(WIDTH, hidden, WIDTH)
        self.final_layer_norm = AddNorm(WIDTH, dropout)

    def forward(self, tokens: Tensor, *attention_inputs: Any) -> Tensor:
        tokens = self.self_attn_layer_norm(tokens, self.self_attn(*attention_inputs))
        return self.final_layer_norm(tokens, self.ffn(tokens))


class DecoderLayer(nn.Module):
    """Self-attention, then dense or deformable attention to a context, then an MLP."""

    def __init__(
        self, attention: nn.Module, hidden: int, dropout: float, width: int = WIDTH, heads: int = HEADS
    ) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads)
        self.self_attn_layer_norm = AddNorm(width, dropout)
        self.encoder_attn = attention
        self.encoder_attn_layer_norm = AddNorm(width, dropout)
        self.ffn = MLP(width, hidden, width)
        self.final_layer_norm = AddNorm(width, dropout)

    def forward(self, queries: Tensor, positions: Tensor, *context: Any) -> Tensor:
        placed = queries + positions
        queries = self.self_attn_layer_norm(queries, self.self_attn(placed, placed, queries))
        queries = self.encoder_attn_layer_norm(queries, self.encoder_attn(queries + positions, *context))
        return self.final_layer_norm(queries, self.ffn(queries))
