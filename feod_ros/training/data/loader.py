"""From a recipe's data to an endless stream of batches."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from feod_ros.models.base import NetworkConfig
from feod_ros.recordings.datasets import LabelledRecording, LabelledVideo, open_dataset
from feod_ros.size import Size
from feod_ros.training.data.crops import CroppedSamples
from feod_ros.training.data.footage import load_footage, video_files
from feod_ros.training.data.frames import read_frames
from feod_ros.training.data.pseudo_labels import complete_labels
from feod_ros.training.data.recorded import RecordedSamples
from feod_ros.training.data.samples import Sample
from feod_ros.training.data.simulated import SimulatedSamples
from feod_ros.training.recipe import Recipe
from feod_ros.training.validation import MOST_INSTANTS, Validation

SampleSource = RecordedSamples | SimulatedSamples | CroppedSamples
WORKER_NICENESS = 5
"""The process that feeds the GPU must not wait for a core."""


def open_recordings(recipe: Recipe, folders: Sequence[Path]) -> list[LabelledRecording]:
    return [] if recipe.data == "footage" else [one for root in folders for one in open_dataset(root, recipe.split)]


def open_data(
    recipe: Recipe,
    config: NetworkConfig,
    folders: Sequence[Path],
    model_labels: Path,
    detr_folder: Path | None = None,
    found: Sequence[LabelledRecording] = (),
) -> tuple[SampleSource, Validation]:
    """`found` are recordings that are open already, in place of those in `folders`."""
    if recipe.data == "footage":
        everything = load_footage(folders, recipe, config.class_names)
        clips = [clip for clip in everything if not clip.is_for_validation(recipe.validation_share)]
        photographs = [clip for clip in everything if clip.is_for_validation(recipe.validation_share)]
        videos = [LabelledVideo(path) for path in video_files(folders, recipe) if path.stem in recipe.validate_on]
        complete_labels(clips, config.class_names, model_labels, detr_folder, recipe.labeller)
        size = Size(*recipe.size or config.input_size(Size(16, 9)))
        validation = Validation.of(photographs, videos, config, recipe)
        return SimulatedSamples(clips, config, size, recipe.frames_only, recipe.other_sizes), validation
    found = found or open_recordings(recipe, folders)
    recipe.check_hold_out([recording.name for recording in found])
    if recipe.data == "frames":
        crops, held_out = read_frames([one for one in found if one.name not in recipe.hold_out], config, recipe)
        return crops, Validation([], held_out[:: math.ceil(len(held_out) / MOST_INSTANTS) or 1], by_class=True)
    recordings = [recording for recording in found if recording.name not in recipe.untrained]
    source = RecordedSamples(recordings, config, Size(*recipe.size or config.input_size(found[0].size)), recipe.rename)
    return source, Validation.of([], [one for one in found if one.name in recipe.validate_on], config, recipe)


class _Stream(IterableDataset):
    def __init__(self, source: SampleSource, lanes: int, seed: Sequence[int]) -> None:
        self._source, self._lanes, self._seed = source, lanes, seed

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        number = worker.id if worker else 0
        if worker:
            os.nice(WORKER_NICENESS)
        return self._source.stream(np.random.default_rng([*self._seed, number]), number * self._lanes, self._lanes)


def batches(source: SampleSource, size: int, workers: int, seed: Sequence[int]) -> DataLoader:
    if workers:
        # OpenCV's thread pool does not survive a fork.
        cv2.setNumThreads(0)
    return DataLoader(
        _Stream(source, size, seed),
        size,
        num_workers=workers,
        pin_memory=torch.cuda.is_available(),
        multiprocessing_context="fork" if workers else None,
    )
