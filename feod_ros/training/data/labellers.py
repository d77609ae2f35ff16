"""Models that label pictures. Each row that they give is a box in pixels and then a score for each class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from tqdm import tqdm

from feod_ros.backends import find_network, open_detector
from feod_ros.boxes import iou
from feod_ros.events.batch import Events
from feod_ros.models.checkpoint import new_network
from feod_ros.models.cmtformer.config import PRESETS
from feod_ros.models.config import CLASS_NAMES, VEHICLES
from feod_ros.recordings.datasets.photographs import letterbox
from feod_ros.size import Size

VIEWS = ((480, False), (640, True), (800, False))
"""Each is an input height, and whether the picture is mirrored."""
ASPECTS = np.array([9 / 16, 3 / 4, 4 / 3, 16 / 9, 3])
SAME_OBJECT = 0.5
DETR = PRESETS["shipped"]
"""Untrained, CMTFormer's shipped preset is DETR."""
ONE_PASS_SIZE = Size(768, 448)
ONE_PASS_LEAST_SCORE = 0.15


def detect_with_cmtformer(pictures: Sequence[NDArray[np.uint8]], detr_folder: Path | None) -> list[NDArray[np.float32]]:
    """One pass of the shipped weights on the fastest back end, which a CPU can afford."""
    network = find_network("cmtformer", detr_folder=detr_folder)
    network = network.configured(fixed_input_size=ONE_PASS_SIZE)
    detector, rows = open_detector(network, ONE_PASS_SIZE), []
    for picture in tqdm(pictures, "labelling", disable=None):
        frame, scale = letterbox(picture, ONE_PASS_SIZE)
        detector.reset()
        detector.set_frame(frame, 0)
        found = detector.detect(Events.empty(), 0)
        found = found[found.scores > ONE_PASS_LEAST_SCORE]
        scores = np.eye(len(CLASS_NAMES))[found.labels] * found.scores[:, None]
        rows.append(np.hstack([found.boxes / scale, scores]).astype(np.float32))
    return rows


@torch.no_grad()
def detect_with_detr(pictures: Sequence[NDArray[np.uint8]], detr_folder: Path | None) -> list[NDArray[np.float32]]:
    """Boxes averaged over several sizes and a mirror image. It takes seconds a picture on a CPU."""
    detr = new_network("cmtformer", DETR, detr_folder)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    detr.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    by_aspect = defaultdict(list)
    for index, picture in enumerate(pictures):
        by_aspect[ASPECTS[np.abs(np.log(ASPECTS * len(picture) / picture.shape[1] / 1.01)).argmin()]].append(index)
    step = 16 if device.type == "cuda" else 1
    batches = [(aspect, group[i : i + step]) for aspect, group in by_aspect.items() for i in range(0, len(group), step)]
    found = {}
    for aspect, indices in tqdm(batches, "labelling", disable=None):
        images = [torch.tensor(pictures[index], device=device).permute(2, 0, 1)[None].float() for index in indices]
        views = []
        for height, mirrored in VIEWS:
            size = height, round(height * aspect / 32) * 32
            frames = torch.cat([functional.interpolate(image, size, mode="bilinear") for image in images])
            frames = (frames.flip(3) if mirrored else frames).permute(0, 2, 3, 1).contiguous()
            grid = (side // DETR.event_stride for side in size)
            window = frames.new_zeros(len(frames), DETR.representation.channels, *grid)
            with torch.autocast(device.type, enabled=device.type == "cuda"):
                seen = detr(frames, window, frames.new_zeros(len(frames)))
            boxes = seen.boxes.float().clamp(0, 1)
            if mirrored:
                boxes = torch.stack([1 - boxes[..., 2], boxes[..., 1], 1 - boxes[..., 0], boxes[..., 3]], -1)
            views.append(torch.cat([boxes, seen.scores.float()], -1))
        for index, rows in zip(indices, torch.stack(views, 1).cpu().numpy(), strict=True):
            rows[..., :4] *= pictures[index].shape[1::-1] * 2
            found[index] = averaged_boxes(rows)
    return [found[index] for index in range(len(pictures))]


def averaged_boxes(views: NDArray[np.float32]) -> NDArray[np.float32]:
    """(views, queries, 4 + classes) to one row per object. A view that misses an object scores it 0."""
    strong = views[..., 4:].sum(-1) > 0.3
    rows, source = views[strong], strong.nonzero()[0]
    scores, likeness = rows[:, 4:].sum(1), same_kind_iou(rows, rows)
    same = likeness > SAME_OBJECT
    free, merged = np.ones(len(rows), bool), []
    # The box that most others agree with leads, since one view's best score is often a box round a whole group.
    for leader in np.argsort(-(likeness * same) @ scores).tolist():
        if free[leader]:
            members = np.flatnonzero(free & same[leader])
            group = members[np.argsort(-scores[members])]
            voters = group[np.unique(source[group], return_index=True)[1]]
            box = np.average(rows[voters, :4], 0, scores[voters])
            merged.append([*box, *rows[voters, 4:].sum(0) / len(views)])
            free[group] = free[leader] = False
    return np.array(merged, np.float32).reshape(-1, views.shape[-1])


def same_kind_iou(first: NDArray, second: NDArray) -> NDArray:
    """IoU, or 0 between different kinds. DETR wavers between lookalikes, so they count as one kind."""
    kinds = np.array([-1 if name in VEHICLES else index for index, name in enumerate(CLASS_NAMES)])
    same = kinds[first[:, 4:].argmax(1), None] == kinds[second[:, 4:].argmax(1)]
    return iou(first[:, :4], second[:, :4]) * same
