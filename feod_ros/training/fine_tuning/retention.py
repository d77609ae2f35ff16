"""The loss that keeps a network's answers near those of the weights that it started from (Li and Hoiem, LwF)."""

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from feod_ros.models.base import Predictions
from feod_ros.models.boxes import generalized_iou, iou
from feod_ros.training.data.samples import Sample

BOX_WEIGHT = 2.5
LABELLED_SHARE = 0.3
"""Of the loss, for a class that has labels too. They must be able to overrule the starting weights."""
LOGIT_WEIGHT = 1.0
"""For a class that is nowhere in view, all scores are near 0, and only their logits show what the network knew."""
SAME_OBJECT_IOU = 0.5


class Answers(NamedTuple):
    logits: Tensor
    """(batch, cells or queries, classes)."""
    boxes: Tensor


def answers_of(predictions: Predictions) -> dict[str, Answers]:
    outputs, answers = predictions.for_loss, {}
    if "dense_logits" in outputs:
        answers["cells"] = Answers(outputs["dense_logits"].float(), outputs["dense_boxes"].float())
    if "logits" in outputs:
        answers["queries"] = Answers(outputs["logits"][-1].float(), predictions.boxes.float())
    return answers


def retention_loss(found: dict[str, Answers], wanted: dict[str, Answers], batch: Sample, is_new: Tensor) -> Tensor:
    """is_new: (classes,), those of which the starting weights know nothing."""
    with torch.autocast(is_new.device.type, enabled=False):
        batch, terms = batch.without_padding(), []
        for key, own in found.items():
            theirs = _matched(own, wanted[key]) if key == "queries" else wanted[key]
            terms.append(_distance(own, theirs, batch, is_new, exclusive=key == "queries"))
        return torch.stack(terms).sum()


@torch.no_grad()
def _matched(found: Answers, wanted: Answers) -> Answers:
    """`wanted` in the order of `found`, since queries have no order of their own."""
    cost = torch.cdist(found.logits.sigmoid(), wanted.logits.sigmoid(), 1) - iou(
        found.boxes[:, :, None], wanted.boxes[:, None]
    )
    order = torch.stack([torch.from_numpy(linear_sum_assignment(one)[1]) for one in cost.nan_to_num().cpu().numpy()])
    return Answers(*(table.take_along_dim(order[..., None].to(table.device), 1) for table in wanted))


def _distance(found: Answers, wanted: Answers, batch: Sample, is_new: Tensor, exclusive: bool) -> Tensor:
    """What the starting weights took an object of a new class for is not kept.

    With `exclusive` it is trained away: an object has one query, which reports only its best class.
    """
    new_objects = batch.real & is_new[batch.classes.clamp(min=0)]
    overlaps = iou(wanted.boxes[:, :, None], batch.boxes[:, None]) * new_objects[:, None]
    elsewhere = overlaps.amax(-1, keepdim=True) < SAME_OBJECT_IOU
    weights = (torch.where(batch.known, LABELLED_SHARE, 1.0) * ~is_new)[:, None] * elsewhere
    scores = wanted.logits.sigmoid()
    divergence = functional.binary_cross_entropy_with_logits(found.logits, scores * elsewhere, reduction="none")
    class_weights = torch.where(elsewhere, weights, 1.0 * ~is_new) if exclusive else weights
    misplaced = (1 - generalized_iou(found.boxes, wanted.boxes)) * (scores * weights).amax(-1)
    drift = (found.logits - wanted.logits).square() * weights
    total = (scores * ~is_new).amax(-1).sum().clamp(min=len(scores))
    return ((divergence * class_weights).sum() + BOX_WEIGHT * misplaced.sum()) / total + LOGIT_WEIGHT * drift.mean()
