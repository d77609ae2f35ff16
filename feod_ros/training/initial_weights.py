"""The weights that a run starts from."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from feod_ros.models.base import Network
from feod_ros.models.checkpoint import load_checkpoint, new_network
from feod_ros.models.cmtformer.deformable_weights import start_from_deformable_detr
from feod_ros.models.cmtformer.network import CMTFormer
from feod_ros.training.fine_tuning.classes import class_axis, earlier_numbers, rearranged, with_labelled
from feod_ros.training.recipe import Recipe, weights_file

log = logging.getLogger(__name__)


class Start(NamedTuple):
    network: Network
    is_new: list[bool]
    """For each class, whether the network cannot find it yet."""


def initial_weights(
    recipe: Recipe, detr_folder: Path | None = None, labelled: Collection[str] = (), resumed: Path | None = None
) -> Start:
    """The classes in `labelled` are added, unless the recipe lists the network's. `resumed` is a run's weights."""
    config = recipe.network_config(resumed)
    earlier = load_checkpoint(weights_file(recipe.start_from), detr_folder) if recipe.start_from else None
    if labelled and "class_names" not in recipe.network:
        config = replace(config, class_names=with_labelled(config.class_names, labelled, recipe.rename))
    network = new_network(recipe.model, config, detr_folder)
    if earlier:
        return _take_over(network, earlier, str(recipe.start_from))
    if recipe.deformable_detr:
        start_from_deformable_detr(cast(CMTFormer, network), recipe.deformable_detr)
    elif recipe.pretrained_trunks:
        network.load_pretrained_trunks(detr_folder)
    return Start(network, [True] * len(config.class_names))


def _take_over(network: Network, earlier: Network, source: str) -> Start:
    names, old_names = network.config.class_names, earlier.config.class_names
    numbers, own, state = earlier_numbers(names, old_names), network.state_dict(), earlier.state_dict()
    for name in own.keys() & state.keys():
        # DETR's own class layer answers for COCO's classes, whatever ours are.
        if (axis := class_axis(network, name)) and network.get_parameter(name).requires_grad:
            state[name] = rearranged(state[name], *axis, len(old_names), numbers)
    fresh = [name for name in own if name not in state or own[name].shape != state[name].shape]
    network.load_state_dict(own | {name: state[name] for name in own if name not in fresh})
    network.activations = dict(earlier.activations)
    facts = {
        "classes taken over": [name for name, number in zip(names, numbers, strict=True) if number is not None],
        "new classes": [name for name, number in zip(names, numbers, strict=True) if number is None],
        "classes dropped": [name for number, name in enumerate(old_names) if number not in numbers],
        "layers that do not fit, and start afresh": sorted({".".join(name.split(".")[:-1][:2]) for name in fresh}),
    }
    log.info("starting from %s, with %d of the network's %d tensors", source, len(own) - len(fresh), len(own))
    for fact, listed in facts.items():
        if listed:
            log.info("%s: %s", fact, ", ".join(listed))
    return Start(network, [bool(fresh) or number is None for number in numbers])
