"""Decides which of the network's boxes belongs to which track."""

import numpy as np
from lap import lapjv
from numpy.typing import NDArray

from feod_ros.boxes import area, intersection, iou
from feod_ros.detections import Detections
from feod_ros.tracking.config import Tuning

EDGE_PX = 2.0


def uncropped(found: NDArray, expected: NDArray, corner: NDArray, most: float) -> NDArray:
    """Boxes that the image's edge cuts off, grown back to their `expected` sides, by at most `most` of themselves."""
    sides = found[:, 2:] - found[:, :2]
    lacking = (expected[:, 2:] - expected[:, :2] - sides).clip(0, most * sides)
    low, high = found[:, :2] <= EDGE_PX, found[:, 2:] >= corner[2:] - EDGE_PX
    return found + np.hstack([-lacking * (low & ~high), lacking * (high & ~low)])


def without_duplicates(found: Detections, tuning: Tuning) -> Detections:
    """Detectors suppress within a class, so a van may come as both a car and a truck. `found` is strongest first."""
    twins = (iou(found.boxes, found.boxes) > tuning.duplicate_iou) & (found.labels[:, None] != found.labels)
    return found[~np.triu(twins, 1).any(axis=0)]


def affinity(boxes: NDArray, spread: NDArray, found: Detections, weak: NDArray, tuning: Tuning) -> NDArray:
    """(tracks, found): IoU, with the boxes widened for the tracks' (x, y) standard deviation `spread`.

    A `weak` detection gets no such allowance, since one can be found on nearly any bush.
    """
    sides, heights = boxes[:, 2:] - boxes[:, :2], found.boxes[:, 3] - found.boxes[:, 1]
    plain = iou(boxes, found.boxes)
    widened = iou(boxes, found.boxes, np.minimum(tuning.gate * spread, tuning.max_margin * sides))
    ratio = tuning.max_height_ratio
    alike = (heights < ratio * sides[:, 1:]) & (sides[:, 1:] < ratio * heights)
    return np.where(weak, plain * (plain > tuning.weak_iou), np.where(alike, widened, plain))


def newcomers(found: Detections, paired: NDArray, least_score: float, most_iou: float) -> NDArray:
    """Rows of `found` that start a track. A second box on a `paired` one, such as on its upper half, does not."""
    rows = np.delete(np.arange(len(found)), paired)
    rows = rows[found.scores[rows] >= least_score]
    new, old = found[rows], found[paired]
    second = (iou(new.boxes, old.boxes) > most_iou) & (new.labels[:, None] == old.labels)
    return rows[~(second & (new.scores[:, None] < old.scores)).any(axis=1)]


def hidden_shares(boxes: NDArray, paired: NDArray, found: Detections, least_score: float) -> NDArray:
    """How much of each track's box lies behind the others' detections. `found` are those of the `paired` rows."""
    in_front = (found.boxes[:, 3] > boxes[:, 3:]) & (found.scores > least_score)  # A lower foot is nearer.
    in_front[paired, np.arange(len(paired))] = False
    return np.minimum((intersection(boxes, found.boxes) * in_front).sum(axis=1) / area(boxes), 1)


def associate(
    fit: NDArray, tracks: Detections, has_id: NDArray, found: Detections, tuning: Tuning
) -> tuple[NDArray, NDArray]:
    """Rows of `tracks` and of `found` that pair up, given how well each pair's boxes `fit`."""
    if not fit.size:  # On an empty table, lapjv writes outside its arrays.
        return np.empty(0, np.intp), np.empty(0, np.intp)
    same_class = tracks.labels[:, None] == found.labels
    allowed = fit > np.where(same_class, tuning.min_iou, tuning.other_class_iou)
    # An object often has a second, weaker box, and a second track on that. The strong box must go to the track with the
    # id, even if the two would fit a little better the other way round.
    claims = np.sqrt(tracks.scores) * np.where(has_id, tuning.id_claim, 1)
    worth = allowed * fit * np.where(same_class, 1, 0.5) * np.outer(claims, found.scores**tuning.score_power)
    columns = lapjv(-worth, extend_cost=True)[1]  # SciPy's solver takes half a second to import.
    rows = np.flatnonzero(columns >= 0)
    rows = rows[allowed[rows, columns[rows]]]
    return rows, columns[rows].astype(np.intp)
