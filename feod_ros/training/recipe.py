"""A training run's settings, read from YAML."""

import dataclasses
import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from feod_ros.errors import FeodError
from feod_ros.models.base import NetworkConfig
from feod_ros.models.registry import network_class
from feod_ros.yaml_file import parse_yaml, read_yaml

RECIPES = Path(__file__).parent / "recipes"

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=64, multiple_of=32)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Augmentation(_Settings):
    """The share of samples that get each treatment. The last five exclude each other."""

    flip: Share = 0
    colour: Share = 0
    grey: Share = 0
    stale: Share = 0
    event_gain: Share = 0
    dark: Share = 0
    blur: Share = 0
    blown_out: Share = 0
    no_frame: Share = 0
    no_events: Share = 0


class Recipe(_Settings):
    """docs/guides/training.md describes each key."""

    model: str
    preset: Literal["shipped", "paper"] = "shipped"
    network: dict[str, Any] = {}
    start_from: Path | None = None
    pretrained_trunks: bool = False
    deformable_detr: Path | None = None

    data: Literal["recordings", "footage"] = "recordings"
    split: str = ""
    hold_out: tuple[str, ...] = ()
    validate_on: tuple[str, ...] = ()
    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0
    labeller: Literal["detr", "cmtformer"] = "detr"
    labels_per_second: PositiveFloat = 10
    frames_only: Share = 0
    rename: dict[str, str] = {}
    size: tuple[Side, Side] | None = None
    other_sizes: tuple[tuple[Side, Side], ...] = ()
    heights: tuple[Side, ...] = ()
    augmentation: Augmentation = Augmentation()
    pool: Annotated[int, Field(ge=0)] = 0
    reuse: PositiveInt = 1
    workers: Annotated[int, Field(ge=0)] = 4

    batch: PositiveInt = 8
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    learning_rate: PositiveFloat = 2e-4
    muon: bool = False
    slower: dict[str, Share] = {}
    frozen: tuple[str, ...] = ()
    frozen_norms: bool = False
    frozen_frame_part: bool = False
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    bfloat16: bool = False
    weight_decay: Annotated[float, Field(ge=0)] = 1e-4
    clip: PositiveFloat = 10
    warm_up: Share = 0
    drop_at: Share | None = None
    soft_routing_until: Share = 1
    distillation: Annotated[float, Field(ge=0)] = 0
    save_every: PositiveInt = 1000
    seed: Annotated[int, Field(ge=0)] = 0

    @property
    def in_order(self) -> bool:
        """Whether each place in a batch follows one recording, which training a history needs."""
        return self.data == "recordings" and not self.pool and not self.augmentation.flip

    @property
    def untrained(self) -> tuple[str, ...]:
        return self.hold_out + self.validate_on

    def identity(self) -> str:
        """What must stay the same for a run to resume."""
        fixed = {"model", "preset", "network", "start_from", "deformable_detr", "data", "rename", "muon", "slower"}
        return self.model_dump_json(include=fixed | ({"frozen"} if self.frozen else set()))

    def check_hold_out(self, names: Collection[str]) -> None:
        """A misspelt name would put its sequence into training unnoticed."""
        if unknown := [name for name in self.hold_out if name not in names]:
            raise FeodError(f"hold_out names {unknown[0]}, which is not in the data: correct it, or set hold_out=[]")
        if absent := [name for name in self.validate_on if name not in names]:
            logging.getLogger(__name__).warning("validate_on names %s, which the data lacks", ", ".join(absent))

    def network_config(self) -> NetworkConfig:
        preset = network_class(self.model).presets[self.preset]
        fields = dataclasses.asdict(preset)
        if unknown := self.network.keys() - fields.keys():
            raise FeodError(f"{self.model} has no setting {min(unknown)}: it has {', '.join(fields)}")
        return TypeAdapter(type(preset)).validate_python(fields | self.network)


def load_recipe(name: str, changes: Sequence[str] = ()) -> Recipe:
    """`name` is a shipped recipe's or a YAML file's. Each change is KEY=VALUE, with dots for nested keys."""
    shipped = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise FeodError(f"{name} is neither a file nor one of the recipes {', '.join(shipped)}")
    try:
        fields = read_yaml(path)
        for change in changes:
            _apply(change, fields)
        recipe = Recipe.model_validate(fields)
        recipe.network_config()
    except ValidationError as error:
        problem = error.errors()[0]
        raise FeodError(f"{name}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    _check(recipe)
    return recipe


def _apply(change: str, fields: dict[str, Any]) -> None:
    key, equals, value = change.partition("=")
    *parents, leaf = key.split(".")
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise FeodError(f"cannot set {key}: {parent} has no keys of its own")
    if not equals:
        raise FeodError(f"{change!r} is not KEY=VALUE")
    fields[leaf] = parse_yaml(value, f"the value of {key}")


def _check(recipe: Recipe) -> None:
    shares = recipe.augmentation
    if not (recipe.steps or recipe.epochs or recipe.minutes):
        raise FeodError("the recipe needs a length: steps, epochs or minutes")
    if shares.dark + shares.blur + shares.blown_out + shares.no_frame + shares.no_events > 1 + 1e-6:
        raise FeodError("the shares of dark, blur, blown_out, no_frame and no_events add up to more than 1")
    network = recipe.model, recipe.preset
    if recipe.deformable_detr and network != ("cmtformer", "paper"):
        raise FeodError("deformable_detr is only for CMTFormer's paper preset")
    if recipe.pretrained_trunks and network not in (("cmtformer", "paper"), ("hyper_feod", "shipped")):
        raise FeodError("pretrained_trunks is only for CMTFormer's paper preset and Hyper-FEOD's shipped one")
    if recipe.distillation and network == ("cmtformer", "paper"):
        raise FeodError("distillation is not for CMTFormer's paper preset")
    if recipe.other_sizes and (recipe.pool or recipe.data != "footage"):
        raise FeodError("other_sizes is only for footage with no pool: heights rescales any batch")
    if recipe.reuse > 1 and not recipe.pool:
        raise FeodError("reuse needs a pool")
    if recipe.pool and recipe.pool < recipe.batch:
        raise FeodError("the pool must hold at least one batch")
