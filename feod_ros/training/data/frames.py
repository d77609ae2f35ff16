"""Labelled frames that lie far apart in long recordings: read once with their events, and some held out."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from tqdm import tqdm

from feod_ros.errors import FeodError
from feod_ros.models.base import NetworkConfig
from feod_ros.recordings.base import LabelledRecording
from feod_ros.recordings.datasets.label_file import class_name_of
from feod_ros.size import Size
from feod_ros.training.data.crops import CroppedSamples
from feod_ros.training.data.recorded import RecordedSamples
from feod_ros.training.data.samples import Sample
from feod_ros.training.data.stored import stored
from feod_ros.training.recipe import Recipe, weights_file

log = logging.getLogger(__name__)

MOST_FRAMES = 10_000
"""Each takes about 2 MB of a temporary file."""
SCENE_GAP_US = 2_500_000
LEAST_SCENES = 10


def read_frames(
    recordings: Sequence[LabelledRecording], config: NetworkConfig, recipe: Recipe
) -> tuple[CroppedSamples, list[Sample]]:
    """Those to train on, and those held out: the recordings in `validate_on`, or else `validation_share`."""
    source = RecordedSamples(recordings, config, None, recipe.rename)
    if source.instants > MOST_FRAMES:
        raise FeodError(f"`data: frames` takes at most {MOST_FRAMES} labelled frames, and there are {source.instants}")
    labelled = {name for recording in recordings for name in recording.class_names}
    if unknown := [name for name in recipe.rename if class_name_of(name) not in labelled]:
        raise FeodError(f"rename names {unknown[0]}, and the labels have only {', '.join(sorted(labelled))}")
    places: list[tuple[str, int]] = []
    # A run is not resumed once its labels, its rig or its starting weights have changed.
    digest = hashlib.sha256(weights_file(recipe.start_from).read_bytes() if recipe.start_from else b"")

    def read() -> Iterator[Sample]:
        for recording in tqdm(recordings, "reading", disable=None, leave=False):
            for t_us, sample in source.timed(recording, np.random.default_rng(0)):
                places.append((recording.name, t_us))
                for field in sample.boxes, sample.classes, sample.ignore, sample.window:
                    digest.update(field.numpy().tobytes())
                yield sample

    scenes: list[list[Sample]] = []
    named, previous = [], ("", 0)
    for sample, (name, t_us) in sorted(zip(stored(read()), places, strict=True), key=itemgetter(1)):
        if name in recipe.validate_on:
            named.append(sample)
        elif name == previous[0] and abs(t_us - previous[1]) < SCENE_GAP_US:
            scenes[-1].append(sample)
        else:
            scenes.append([sample])
        previous = name, t_us
    training, held_out = split(scenes, 0 if named else recipe.validation_share)
    if not training:
        raise FeodError("no labelled frame is left to train on")
    log.info("training on %d labelled frames, and validating on %d", len(training), len(named or held_out))
    size = Size(*recipe.size or config.input_size(Size(16, 9)))
    return CroppedSamples(training, size, config.event_stride, digest.hexdigest()), named or held_out


def split(scenes: Sequence[Sequence[Sample]], share: float) -> tuple[list[Sample], list[Sample]]:
    """A frame's neighbours would give its answers away, so whole scenes are held out, or else the end of each."""
    if len(scenes) < LEAST_SCENES and share:
        log.warning("the labelled frames lie close together, so validation will flatter: label frames from all over")
    training: list[Sample] = []
    held_out: list[Sample] = []
    for scene in scenes:
        owed = round(share * (len(training) + len(held_out) + len(scene))) - len(held_out)
        count = max(owed, 0) if len(scenes) < LEAST_SCENES else len(scene) * (2 * owed > len(scene))
        training += scene[: len(scene) - count]
        held_out += scene[len(scene) - count :]
    return training, held_out
