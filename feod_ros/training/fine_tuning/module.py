"""The training step for weights that must not forget what they knew."""

import copy
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from lightning.fabric.utilities.apply_func import apply_to_collection
from torch import Tensor
from torch.utils.data import default_collate

from feod_ros.models.base import FrameCache, Network, Predictions
from feod_ros.training.data.augment import Augmented
from feod_ros.training.data.samples import Sample
from feod_ros.training.fine_tuning.classes import class_axis, entries_of
from feod_ros.training.fine_tuning.retention import Answers, answers_of, retention_loss
from feod_ros.training.int8_ranges import widen_ranges
from feod_ros.training.module import TrainingModule

ECHOED_BATCHES = 12
"""Echoes are drawn from this many batches' worth of the newest samples."""


class Targets(NamedTuple):
    """What the starting weights made of an augmented batch."""

    cache: FrameCache
    """Empty unless the frame part is frozen."""
    answers: dict[str, Answers]


class FineTuningModule(TrainingModule):
    is_new: Tensor

    def __init__(self, *arguments: Any, is_new: list[bool]) -> None:
        super().__init__(*arguments)
        self.start: Network = copy.deepcopy(self.average).eval()
        self.register_buffer("is_new", torch.tensor(is_new), persistent=False)
        self._echoes: deque[tuple[Augmented, Targets]] = deque(maxlen=ECHOED_BATCHES * self.recipe.batch)
        probe = copy.deepcopy(self.network).eval().frame_part(torch.zeros(1, 64, 64, 3))
        self.has_frozen_frame_part = self.recipe.frozen_frame_part or (
            self.recipe.frozen_norms and not any(part.requires_grad for part in probe)
        )
        self._class_tensors = [
            (parameter, axis)
            for name, parameter in self.network.named_parameters()
            if parameter.requires_grad and (axis := class_axis(self.network, name))
        ]

    def train(self, mode: bool = True) -> "FineTuningModule":
        super().train(mode)
        self.start.eval()
        return self

    def on_after_batch_transfer(self, batch: Sample, dataloader_idx: int) -> Augmented:
        augmented = super().on_after_batch_transfer(batch, dataloader_idx)
        seen = augmented.batch
        with torch.no_grad(), self.trainer.precision_plugin.forward_context():
            cache = (self.network if self.has_frozen_frame_part else self.start).frame_part(seen.frame)
            answers = answers_of(self.start.event_part(cache, seen.window, seen.age))
        self._targets = Targets(cache if self.has_frozen_frame_part else (), answers)
        if self.recipe.echo > 1:
            augmented, self._targets = self._echoed(augmented, self._targets)
        return augmented

    def _echoed(self, *fresh: Any) -> tuple[Augmented, Targets]:
        """Data echoing (Choi et al.): the starting weights' pass is paid for once, and used several times."""
        count = len(fresh[0].batch.frame)
        self._echoes.extend(apply_to_collection(fresh, Tensor, itemgetter(row)) for row in range(count))
        drawn = self._rng.permutation(len(self._echoes))[: self.recipe.batch]
        augmented, (cache, answers) = default_collate([self._echoes[index] for index in drawn])
        batch = augmented.batch._replace(window=_channels_last(augmented.batch.window))
        return augmented._replace(batch=batch), Targets(tuple(map(_channels_last, cache)), answers)

    def predict(self, batch: Sample, history: Tensor | None) -> Predictions:
        cache = self._targets.cache or self.network.frame_part(batch.frame)
        return self.network.event_part(cache, batch.window, batch.age, history)

    def losses(self, predictions: Predictions, augmented: Augmented) -> dict[str, Tensor]:
        loss = retention_loss(answers_of(predictions), self._targets.answers, augmented.batch, self.is_new)
        weight = 1.0 if self.recipe.retention is None else self.recipe.retention
        return super().losses(predictions, augmented) | {"retention": weight * loss}

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        """A new class's entries start from nothing, so their step is lengthened."""
        before = [parameter.detach().clone() for parameter, _ in self._class_tensors]
        super().optimizer_step(*arguments, **options)
        with torch.no_grad():
            for (parameter, axis), old in zip(self._class_tensors, before, strict=True):
                step = entries_of(self.is_new, old, *axis) * (parameter - old)
                parameter.add_(step, alpha=self.recipe.new_class_rate - 1)

    def measure_ranges(self) -> None:
        self.average.activations = dict(self.start.activations)
        widen_ranges(self.average, ((batch.frame, batch.window, batch.age) for batch in self.latest))


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
