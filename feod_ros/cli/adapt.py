"""`feod adapt`: fit a model to the user's own event sensor, without labels."""

import argparse
import os
from pathlib import Path

from feod_ros.backends import load_network
from feod_ros.cli.options import add_settings, settings_from
from feod_ros.cli.recording import add_recording, with_progress
from feod_ros.errors import FeodError
from feod_ros.models.registry import MODELS
from feod_ros.recordings import open_recording

LEAST_FRAMES, MOST_FRAMES = 60, 2000
MOST_STEPS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording(parser, nargs="+")
    parser.add_argument("--out", type=Path, required=True, metavar="WEIGHTS", help="a new file, written only if better")
    parser.add_argument("--steps", type=int, default=2000, metavar="N", help="of training (default: %(default)s)")
    frames = "the most to use; each takes about 6 MB of memory (default: %(default)s)"
    parser.add_argument("--frames", type=int, default=400, metavar="N", help=frames)
    parser.add_argument("--model", choices=MODELS, help="the shipped weights to start from (default: the node's)")
    add_settings(parser, ("weights", "detr_folder"))
    add_settings(parser, ("rig", "clock"))
    add_settings(parser, ("noise_filter", "hot_pixel_filter", "max_event_rate"))


def run(arguments: argparse.Namespace) -> None:
    settings, out = settings_from(arguments), arguments.out
    if not (1 <= arguments.steps <= MOST_STEPS and LEAST_FRAMES <= arguments.frames <= MOST_FRAMES):
        raise FeodError(f"--steps must be from 1 to {MOST_STEPS}, and --frames from {LEAST_FRAMES} to {MOST_FRAMES}")
    _require_new(out)
    recordings = [open_recording(path, arguments.events_topic, arguments.image_topic) for path in arguments.recording]

    # PyTorch's threads spin while they wait, which is many times slower once another program wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch

    from feod_ros.models.checkpoint import save_checkpoint
    from feod_ros.training.adaptation.procedure import adapt
    from feod_ros.training.adaptation.sampling import pick_samples
    from feod_ros.training.recipe import node_model

    weights, detr_folder = settings.path("weights"), settings.path("detr_folder")
    network = load_network(arguments.model or (None if weights else node_model(detr_folder)), weights, detr_folder)
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    samples = pick_samples(map(with_progress, recordings), network.config, arguments.frames, settings)
    state = out.with_name(f"{out.name}.resume")
    report = adapt(network, samples, arguments.steps, state)

    print("AP50 on the held-out frames, against model-labelled boxes")
    print(f"{'':<10}{'before':>8}{'after':>8}")
    for condition, before in report.before.items():
        print(f"{condition:<10}{before:8.1f}{report.after[condition]:8.1f}")
    if report.rejection:
        raise FeodError(f"{report.rejection}, so {out} was not written; a larger --steps goes on from {state}")
    _require_new(out)
    save_checkpoint(network, out)
    state.unlink()
    print(f"wrote {out}")


def _require_new(out: Path) -> None:
    if os.path.lexists(out):
        raise FeodError(f"{out} exists, and weights are never replaced: choose another name")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise FeodError(f"cannot write {out}: the folder {out.parent} does not exist or is read-only")
