"""INT8 ranges for weights that were trained further on a little data."""

from collections.abc import Iterable

from torch import Tensor

from feod_ros.models.activation_ranges import measure_activation_ranges
from feod_ros.models.base import Network


def widen_ranges(network: Network, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> None:
    """INT8 must cover the new data's activations, and still those of the varied scenes that the network knew."""
    earlier = network.activations
    measure_activation_ranges(network, batches)
    for name in earlier.keys() & network.activations.keys():
        ranges, (low, high, _) = network.activations[name], earlier[name]
        if len(low) == ranges.shape[1]:  # A layer that reads the classes' scores may have gained inputs.
            ranges[0], ranges[1] = ranges[0].minimum(low), ranges[1].maximum(high)
