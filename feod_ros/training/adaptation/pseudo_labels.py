"""Samples labelled by the network itself, with the frame part's features kept so that it never runs again."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from feod_ros.backends.detector import rows_to_detections
from feod_ros.detections import Detections
from feod_ros.evaluation.conditions import Condition
from feod_ros.evaluation.degradations import degrade_rgb
from feod_ros.models.base import MAX_FRAME_AGE_S, FrameCache, Network
from feod_ros.size import Size
from feod_ros.training.adaptation.sampling import UnlabelledSample
from feod_ros.training.data.samples import Objects, Sample, make_sample
from feod_ros.training.frozen import FrozenFramePart

SURE, POSSIBLE = 0.4, 0.2
"""Scores for an object, and for a region to ignore."""


def device_of(network: Network) -> torch.device:
    return next(network.parameters()).device


class EventPartInputs(NamedTuple):
    """The arguments of `Network.event_part`."""

    cache: FrameCache
    window: Tensor
    frame_age: Tensor

    def ready_for(self, network: Network) -> "EventPartInputs":
        def sent(tensor: Tensor) -> Tensor:
            layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
            return tensor.to(device_of(network), torch.float32, memory_format=layout)

        return EventPartInputs(tuple(map(sent, self.cache)), sent(self.window), sent(self.frame_age))


class LabelledSample(NamedTuple):
    sample: Sample
    simulated: Tensor
    inputs: dict[str, EventPartInputs]
    """By condition."""

    @property
    def size(self) -> Size:
        return Size(self.sample.frame.shape[1], self.sample.frame.shape[0])

    def targets_for(self, network: Network) -> Sample:
        return Sample(*(field[None].to(device_of(network)) for field in self.sample))


class PseudoLabeller:
    def __init__(self, network: Network, first: UnlabelledSample) -> None:
        self._network = network
        # DETR is most of the cost of labelling, and worth compiling.
        self._frame_part = FrozenFramePart(network) if network.detr_parts() else network.frame_part
        self._no_frame = self._features(torch.zeros_like(first.sample.frame))

    def label(self, unlabelled: UnlabelledSample, conditions: Iterable[str]) -> LabelledSample:
        """The labels come from the good frames alone: the newest one, and the events simulated from them."""
        sample, good = unlabelled.sample, self._features(unlabelled.sample.frame)
        inputs = {name: self._inputs(unlabelled, good, Condition.named(name)) for name in conditions}
        labelled = LabelledSample(sample, unlabelled.simulated, inputs)
        found = detect(
            self._network, EventPartInputs(good, unlabelled.simulated[None], sample.age[None]), labelled.size
        )
        # Without a frame, nothing could find an object that the event camera does not see.
        centres, region = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2 / labelled.size, unlabelled.event_region
        is_unseen = ((centres < region[:2]) | (centres > region[2:])).any(axis=1)
        objects = Objects(found.boxes, found.labels, (found.scores < SURE) | is_unseen).select(found.scores > POSSIBLE)
        labels = make_sample([(sample.frame.numpy(), 0.0)] * 2, sample.window.numpy(), objects, labelled.size, [])
        return labelled._replace(
            sample=sample._replace(boxes=labels.boxes, classes=labels.classes, ignore=labels.ignore)
        )

    def _inputs(self, unlabelled: UnlabelledSample, good: FrameCache, condition: Condition) -> EventPartInputs:
        sample, cache, age = unlabelled.sample, good, unlabelled.sample.age
        if not condition.frames:
            cache, age = self._no_frame, torch.tensor(MAX_FRAME_AGE_S)
        elif condition.frame_age_us:
            cache, age = self._features(sample.stale_frame), sample.stale_age
        elif condition.degradation:
            degraded = degrade_rgb(sample.frame.numpy(), condition.degradation, unlabelled.t_us)
            cache = self._features(torch.from_numpy(degraded))
        window = sample.window if condition.events else sample.window.new_zeros(()).expand_as(sample.window)
        return EventPartInputs(cache, window[None], age[None])

    @torch.no_grad()
    def _features(self, frame: Tensor) -> FrameCache:
        cache = self._frame_part(frame[None].to(device_of(self._network)))
        return tuple(part.half().cpu() for part in cache)


@torch.no_grad()
def detect(network: Network, inputs: EventPartInputs, size: Size) -> Detections:
    rows = network.decode(network.event_part(*inputs.ready_for(network)))
    return rows_to_detections(rows[0].cpu().numpy(), size, network.config.nms_iou, network.config.suppression_groups())
