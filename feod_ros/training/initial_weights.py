"""The weights that a run starts from."""

from pathlib import Path

from torch import nn

from feod_ros.errors import FeodError
from feod_ros.models.base import Network
from feod_ros.models.checkpoint import load_checkpoint, new_network
from feod_ros.models.cmtformer.deformable_weights import start_from_deformable_detr
from feod_ros.models.cmtformer.network import CMTFormer
from feod_ros.models.detr_weights import load_detr_parts
from feod_ros.models.mobilenet import MobileNet
from feod_ros.models.registry import MODELS, shipped_weights
from feod_ros.models.resnet import ResNet50
from feod_ros.training.recipe import Recipe


def initial_network(recipe: Recipe, detr_folder: Path | None = None) -> Network:
    network = new_network(recipe.model, recipe.network_config(), detr_folder)
    if recipe.start_from:
        by_name = str(recipe.start_from) in MODELS
        earlier = load_checkpoint(
            shipped_weights(str(recipe.start_from)) if by_name else recipe.start_from, detr_folder
        )
        if earlier.name != network.name:
            raise FeodError(f"{recipe.start_from} holds {earlier.name}, and the recipe trains {network.name}")
        _take_what_fits(network, earlier)
        network.activations = dict(earlier.activations)
    elif isinstance(network, CMTFormer) and recipe.deformable_detr:
        start_from_deformable_detr(network, recipe.deformable_detr)
    elif isinstance(network, CMTFormer) and recipe.pretrained_trunks:
        trunk = ResNet50()
        load_detr_parts({"trunk": trunk}, detr_folder)
        for stream in (network.frame_stream, network.event_stream):
            _take_what_fits(stream.trunk, trunk)
    elif recipe.pretrained_trunks:
        for module in network.modules():
            if isinstance(module, MobileNet):
                module.load_imagenet()
    return network


def _take_what_fits(module: nn.Module, source: nn.Module) -> None:
    """Class layers and first layers may differ in shape, and then keep their own weights."""
    own = module.state_dict()
    fitting = {name: t for name, t in source.state_dict().items() if name in own and own[name].shape == t.shape}
    module.load_state_dict(fitting, strict=False)
