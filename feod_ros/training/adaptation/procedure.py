"""Adaptation from end to end: hold out, label, score, fit, score again, and measure the INT8 ranges."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from feod_ros.errors import FeodError
from feod_ros.evaluation.degradations import degrade_rgb
from feod_ros.models.base import MAX_FRAME_AGE_S, Network
from feod_ros.training.adaptation.fitting import fit
from feod_ros.training.adaptation.pseudo_labels import LabelledSample, PseudoLabeller, device_of
from feod_ros.training.adaptation.report import CONDITIONS, AdaptationReport, ap50_by_condition
from feod_ros.training.adaptation.sampling import BREAK_US, UnlabelledSample
from feod_ros.training.int8_ranges import widen_ranges

HELD_OUT_SHARE = 0.2
LEAST_SAMPLES, LEAST_OBJECTS = 60, 10
FREE_CONDITIONS = ("daylight", "no_frames", "no_events")
COSTLY_CONDITIONS = ("dark", "stale", "dark", "blur")
"""Each takes another pass of the frame part, and the memory for it, so samples take them in turn."""
CALIBRATION_SAMPLES = 24


def adapt(network: Network, samples: Sequence[UnlabelledSample], steps: int, state: Path) -> AdaptationReport:
    """Change `network` in place, on the device that it is on, whatever the report."""
    network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    early, late = split(samples)
    labeller = PseudoLabeller(network, samples[0])
    held_out = [
        labeller.label(sample, CONDITIONS) for sample in tqdm(late, "labelling the held-out part", disable=None)
    ]
    _require_objects(held_out, "the last fifth of the recordings, which is held out")
    turns = zip(tqdm(early, "labelling the rest", disable=None), cycle(COSTLY_CONDITIONS))
    training = [labeller.label(sample, (*FREE_CONDITIONS, costly)) for sample, costly in turns]
    _require_objects(training, "the first four fifths of the recordings")
    before = ap50_by_condition(network, held_out)
    fit(network, training, steps, state)
    _widen_ranges(network, training)
    return AdaptationReport(before, ap50_by_condition(network, held_out))


def split(samples: Sequence[UnlabelledSample]) -> tuple[list[UnlabelledSample], list[UnlabelledSample]]:
    """Those to learn from and those held out, a break apart: a frame's neighbours would give its answers away."""
    if len(samples) < LEAST_SAMPLES:
        raise FeodError(
            f"found {len(samples)} usable frames, and {LEAST_SAMPLES} are needed: record for longer, "
            "in good light, at 4 or more frames a second, with both cameras on one clock"
        )
    late = list(samples[round(len(samples) * (1 - HELD_OUT_SHARE)) :])
    return [sample for sample in samples if sample.t_us <= late[0].t_us - BREAK_US], late


def _require_objects(samples: Sequence[LabelledSample], where: str) -> None:
    count = sum(int(labelled.sample.real.sum()) for labelled in samples)
    if count < LEAST_OBJECTS:
        raise FeodError(
            f"the model finds {count} objects in {where}, and {LEAST_OBJECTS} are needed: record more traffic"
        )


def _widen_ranges(network: Network, samples: Sequence[LabelledSample]) -> None:
    device = device_of(network)

    def batches() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for number, labelled in enumerate(samples[:: max(1, len(samples) // CALIBRATION_SAMPLES)]):
            good, window = labelled.sample.frame, labelled.sample.window.float()
            dark = torch.from_numpy(degrade_rgb(good.numpy(), "dark", number))
            frame, age = ((good, 0.0), (dark, 0.0), (torch.zeros_like(good), MAX_FRAME_AGE_S))[number % 3]
            yield frame[None].to(device), window[None].to(device), torch.tensor([age], device=device)

    widen_ranges(network, batches())
