"""What a batch settles once, so that every worker gives what `feod detect` gives on one recording."""

from __future__ import annotations

import hashlib
import sys
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache

import numpy as np

from feod_ros.backends.defaults import Opener, sized_for_machine
from feod_ros.backends.lazy_network import code_digest
from feod_ros.batch.run import Run
from feod_ros.errors import FeodError
from feod_ros.models.detr_weights import sha256
from feod_ros.pipeline.core import rig_of
from feod_ros.pipeline.mask import load_mask
from feod_ros.pipeline.network import OpenDetector, load_model
from feod_ros.settings import INPUT_SIDES, Settings
from feod_ros.size import Size

PATHS = ("weights", "detr_folder", "rig", "mask")
KEPT_VIEWS = 3
"""A worker keeps the network open for this many sizes of camera."""


@dataclass(frozen=True)
class Plan:
    run: Run
    """With its model named, and its paths absolute."""
    power: float
    """Of the machine that chose the model. It sets the input size, whatever threads a worker has."""
    fingerprint: str
    class_names: tuple[str, ...]
    key: str
    """Changes with whatever changes the results."""
    code: str

    def with_threads(self, threads: int) -> Plan:
        return replace(self, run=replace(self.run, settings=replace(self.run.settings, threads=threads)))

    def open_detector(self) -> OpenDetector | None:
        """In a worker, which loads the network once."""
        if _code() != self.code:
            raise FeodError("a worker has another version of feod_ros: install the same one on every machine")
        settings = self.run.settings
        return None if settings.is_external else _kept_opener(settings, self.power, self.fingerprint)


def make_plan(run: Run, default_backend: str = "auto") -> Plan:
    """Bad settings are refused here, once. `default_backend` stands for hardware that is not this machine's."""
    settings = run.settings
    settings = replace(settings, **{name: str(path.absolute()) for name in PATHS if (path := settings.path(name))})  # type: ignore[arg-type]
    rig, mask = rig_of(settings), load_mask(settings) and settings.path("mask")
    power, fingerprint, sized, class_names = 0.0, "", "", tuple[str, ...]()
    if not settings.is_external:
        opener = _opener(replace(settings, backend=default_backend) if settings.backend == "auto" else settings)
        network, power = opener.network, opener.power
        settings = replace(settings, model=network.model)
        fingerprint, class_names = network.fingerprint, tuple(network.config.class_names)
        sized = sized_for_machine(network, Size(INPUT_SIDES[1], INPUT_SIDES[1]), power).fingerprint
    # Files count by what they hold, and threads only by the input size that they buy.
    options = asdict(replace(run, settings=settings, delay_ms=float(run.delay_ms)))
    options["settings"] |= dict.fromkeys((*PATHS, "threads"))
    with np.printoptions(precision=17, threshold=sys.maxsize):
        key = digest(_code(), options, sized, np.isinf(power), rig, mask and sha256(mask))
    return Plan(replace(run, settings=settings), power, fingerprint, class_names, key, _code())


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _code() -> str:
    return code_digest("**/*.py")


def _opener(settings: Settings) -> Opener:
    opener = load_model(settings)[0]
    assert isinstance(opener, Opener)
    return opener


@lru_cache(maxsize=1)
def _kept_opener(settings: Settings, power: float, fingerprint: str) -> OpenDetector:
    opener = _opener(settings)
    if opener.network.fingerprint != fingerprint:
        raise FeodError("the weights have changed since the batch began, or are not the same on every machine")
    return lru_cache(maxsize=KEPT_VIEWS)(replace(opener, power=power))
