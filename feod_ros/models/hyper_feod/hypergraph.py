"""The inside of SHCF: event-guided node sampling and sparse hypergraph attention.

The paper's equations 3 to 5 were not available, so this is a reconstruction from its prose.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED = -1e4
"""An attention bias that rules a key out and still fits float16."""


class Hypergraph(NamedTuple):
    """Ranked best first along both axes, so that each expert uses a prefix and one search serves them all."""

    cells: Tensor
    """(batch, targets): the most active cells."""
    targets: Tensor
    """(batch, targets, width): their fused features."""
    members: Tensor
    """(batch, targets, 2 * k, width): each target's hyperedge, of k RGB cells and then k event cells."""


def sample_nodes(
    fused: Tensor, context: Tensor, activity: Tensor, count: int, k: int, covering: Tensor | None = None
) -> Hypergraph:
    """fused: (batch, cells, width). context: (batch, 2, context cells, width), RGB and events.

    activity: (batch, cells). covering: (cells,), each cell's place in the context, where that is coarser.
    """
    # Where events say nothing, as at a red light, the strongest features decide.
    cells = (activity.float() + 1e-3 * fused.detach().abs().mean(-1).float()).topk(count).indices
    # The squares of a float16 norm overflow above 256, so the features are brought to at most 1 first.
    bounded = context.detach() / context.detach().abs().amax(-1, keepdim=True).clamp(min=1)
    unit = functional.normalize(bounded, dim=-1, eps=1e-3)
    similarity = _rows(unit, cells if covering is None else covering[cells]) @ unit.transpose(2, 3)
    rgb, events = similarity.topk(k).indices.unbind(1)
    members = _rows(context.flatten(1, 2), torch.cat([rgb, events + context.shape[2]], -1).flatten(1))
    return Hypergraph(cells, _rows(fused, cells), members.unflatten(1, (count, 2 * k)))


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    """table: (batch, ..., rows, width). rows: (batch, count)."""
    if len(table) == 1:  # OpenVINO would spell out an index for every element of a `gather`.
        return table.index_select(-2, rows[0])
    index = rows.view(len(rows), *[1] * (table.ndim - 3), -1, 1)
    return table.gather(-2, index.expand(*table.shape[:-2], -1, table.shape[-1]))


class StackedLinear(nn.Module):
    """One linear layer per expert. Only the chosen experts' weights are read, with no branch on the host."""

    def __init__(self, experts: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(experts, inputs, outputs) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(experts, 1, outputs))

    def forward(self, features: Tensor, chosen: Tensor) -> Tensor:
        """features: (batch, 1 or chosen, rows, inputs). chosen: (batch, chosen), expert numbers."""
        weight, bias = (
            stack.index_select(0, chosen.flatten()).unflatten(0, chosen.shape) for stack in (self.weight, self.bias)
        )
        product = features @ weight
        return product + bias.to(product.dtype)


class HypergraphExperts(nn.Module):
    """Expert q joins each target to `neighbours[q]` cells per modality and keeps a share within `keep_ratios[q]`."""

    member_bias: Tensor
    keep_ratios: Tensor

    def __init__(
        self, width: int, hidden: int, neighbours: Sequence[int], keep_ratios: Sequence[tuple[float, ...]]
    ) -> None:
        super().__init__()
        experts = len(neighbours)
        beyond = torch.arange(max(neighbours)).repeat(2) >= torch.tensor(neighbours)[:, None]
        self.register_buffer("member_bias", MASKED * beyond, persistent=False)
        self.register_buffer("keep_ratios", torch.tensor(keep_ratios), persistent=False)
        self.keep = nn.Linear(width, experts)
        self.queries = StackedLinear(experts, width, 2 * width)
        self.edges = StackedLinear(experts, width, 2 * width)
        self.expand = StackedLinear(experts, width, hidden)
        self.reduce = StackedLinear(experts, hidden, width, gain=0.1)

    def kept(self, fused: Tensor, chosen: Tensor, count: int) -> Tensor:
        """(batch, chosen, count): 1 for a kept target. The last one is fractional, which lets the ratio learn."""
        low, high = self.keep_ratios.float().unbind(-1)
        ratio = (low + (high - low) * self.keep(fused.mean(1)).float().sigmoid()).gather(1, chosen)
        return (ratio[..., None] * fused.shape[1] - torch.arange(count, device=fused.device)).clamp(0, 1)

    def forward(self, graph: Hypergraph, fused: Tensor, chosen: Tensor) -> Tensor:
        """(batch, chosen, targets, width): each chosen expert's addition to each target."""
        _, count, width = graph.targets.shape
        scale = width**-0.5
        kept = self.kept(fused, chosen, count).to(fused.dtype)[..., None]
        member_query, edge_query = (self.queries(graph.targets[:, None], chosen) * scale).chunk(2, -1)

        affinity = member_query.transpose(1, 2) @ graph.members.transpose(2, 3)
        edges = (affinity + self.member_bias[chosen][:, None]).softmax(-1).to(affinity.dtype) @ graph.members
        keys, values = self.edges(edges.transpose(1, 2), chosen).chunk(2, -1)

        dropped = (kept == 0).transpose(2, 3).to(keys.dtype) * MASKED
        message = (edge_query @ keys.transpose(2, 3) + dropped).softmax(-1).to(values.dtype) @ values
        return kept * self.reduce(self.expand(graph.targets[:, None] + values + message, chosen).relu(), chosen)
