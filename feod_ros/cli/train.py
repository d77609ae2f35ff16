"""`feod train`."""

import argparse
from pathlib import Path

from feod_ros.cli.labels import add_labels, labelled_recordings
from feod_ros.errors import FeodError
from feod_ros.models.registry import MODELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recipes = sorted(path.stem for path in (Path(__file__).parents[1] / "training" / "recipes").glob("*.yaml"))
    parser.add_argument("recipe", help=f"a YAML file, or one of: {', '.join(recipes)}")
    parser.add_argument(
        "data", type=Path, nargs="+", help="recordings, with --labels; or datasets, or folders of videos"
    )
    parser.add_argument("--out", type=Path, required=True, help="the run's folder; a run found there is resumed")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the recipe")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--model", choices=MODELS, help="for fine_tune, the shipped weights to start from (default: the node's)")
    start("--weights", type=Path, help="a checkpoint to start from")
    parser.add_argument("--devices", type=int, default=1, help="GPUs on each node, or processes without a GPU")
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--model-labels", type=Path, help="where the pseudo-labels are kept (default: in --out)")
    parser.add_argument("--detr-folder", type=Path, help="a local copy of facebook/detr-resnet-50")
    add_labels(parser)


def run(arguments: argparse.Namespace) -> None:
    from feod_ros.training.loop import WEIGHTS, train
    from feod_ros.training.recipe import load_recipe

    if min(arguments.devices, arguments.nodes) < 1:
        raise FeodError("--devices and --nodes must be at least 1")
    options = {name: getattr(arguments, name) for name in ("model_labels", "detr_folder", "devices", "nodes")}
    given = {"model": arguments.model, "start_from": arguments.weights, "data": arguments.labels and "frames"}
    recipe = load_recipe(arguments.recipe, arguments.set, arguments.detr_folder, **given)
    own = labelled_recordings(arguments, arguments.data)
    if comparison := train(recipe, arguments.data, arguments.out, recordings=own, **options):
        print(comparison)
    print(arguments.out / WEIGHTS)
