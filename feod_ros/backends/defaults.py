"""The model and the input size that suit this machine. docs/reference/model_card.md gives the measurements.

They follow from the hardware's features and never from a timing, so that one machine always makes the same choice.
"""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from feod_ros.backends import find_network, open_detector
from feod_ros.backends.availability import backend_problem
from feod_ros.backends.detector import Detector
from feod_ros.backends.lazy_network import LazyNetwork
from feod_ros.backends.processor import cpu_features, default_threads
from feod_ros.errors import DownloadError
from feod_ros.size import Size

log = logging.getLogger(__name__)

VNNI_GAIN = 2.5
"""How many AVX2 cores one with INT8 dot products is worth."""
CMTFORMER_CORES = 2
"""With fewer AVX2 cores, CMTFormer's delay costs as much accuracy as it gains."""
PIXELS_PER_CORE = 83_000
"""Of input. At this, a pass of CMTFormer is meant to take 100 to 150 ms."""
GREATEST_ENLARGEMENT = 4
"""Of the view's sides. Beyond it, events are so much coarser than in training that they do harm."""


@dataclass(frozen=True)
class Opener:
    """Opens the network for a view. Its size follows `power`, so a batch can keep that while it lowers `threads`."""

    network: LazyNetwork
    power: float
    backend: str
    threads: int | None
    live: bool

    def __call__(self, view: Size) -> Detector:
        network = sized_for_machine(self.network, view, self.power)
        detector = open_detector(network, view, self.backend, self.threads, live=self.live)
        detector.model = network.model
        return detector


def detector_opener(
    model: str = "auto",
    weights: Path | None = None,
    detr_folder: Path | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
    input_size: Size | None = None,
    live: bool = False,
) -> tuple[Opener, tuple[str, ...]]:
    """A way to open the network for a view, and its class names. Whatever is not given is chosen for this machine."""
    power = computing_power(backend, threads)
    by_default = model == "auto" and not weights
    network = default_network(power, detr_folder) if by_default else find_network(model, weights, detr_folder)
    if input_size:
        network = network.configured(fixed_input_size=tuple(input_size))
    return Opener(network, power, backend, threads, live), tuple(network.config.class_names)


def computing_power(backend: str, threads: int | None) -> float:
    """In AVX2 cores that run INT8. A GPU's is infinite, and a CPU's without INT8 too little to count."""
    if backend.startswith(("cuda", "tensorrt")) or (backend == "auto" and not backend_problem("cuda")):
        return math.inf
    features = cpu_features()
    if backend not in ("auto", "openvino_int8") or backend_problem("openvino") or "avx2" not in features:
        return 0
    return (threads or default_threads()) * (VNNI_GAIN if features & {"avx512_vnni", "avx_vnni"} else 1)


def default_network(power: float, detr_folder: Path | None) -> LazyNetwork:
    if power >= CMTFORMER_CORES:
        try:
            return find_network("cmtformer", None, detr_folder)
        except DownloadError as error:
            log.warning("the model is hyper_feod, though cmtformer would be more accurate here: %s", error)
    return find_network("hyper_feod")


def sized_for_machine(network: LazyNetwork, view: Size, power: float) -> LazyNetwork:
    """With the largest input that the weights, the view and the hardware all allow."""
    config = network.config
    affordable = power * PIXELS_PER_CORE
    pixels = int(min(config.max_input_pixels or 0, affordable, GREATEST_ENLARGEMENT**2 * view.width * view.height))
    if config.fixed_input_size or pixels <= config.input_pixels:
        return network
    return network.configured(input_pixels=pixels)
