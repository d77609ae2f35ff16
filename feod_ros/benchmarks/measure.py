"""Timing our code beside a peer's."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NO_PEERS = "scripts/bench installs the peer"


@dataclass(frozen=True)
class Options:
    recording: Path | None = None
    """Real events to use in place of simulated ones."""
    peer_python: Path | None = None
    """The Python of a throwaway environment that holds Ultralytics."""
    seconds: float = 2.0
    """Roughly how long each side of a row is timed."""
    videos: Sequence[Path] = ()
    """Labelled ones, for streaming mAP."""


@dataclass(frozen=True)
class Row:
    """One comparison. `ratio` is how many times faster we are; None anywhere means not measured, or no such thing."""

    name: str
    ours: float | None
    peer: float | None
    peer_name: str
    unit: str
    ratio: float | None
    target: str | float | None
    """The least ratio wanted, or a bound in words such as "<= 4 ms"."""
    ours_p99: float | None = None
    peer_p99: float | None = None
    note: str = ""
    """Why something was not measured."""


@dataclass(frozen=True)
class Timing:
    median_ms: float
    p99_ms: float

    @staticmethod
    def of(samples_ms: list[float]) -> "Timing":
        return Timing(float(np.median(samples_ms)), float(np.percentile(samples_ms, 99)))


def time_side_by_side(work: Mapping[str, Callable[[], object]], seconds: float, rounds: int = 5) -> dict[str, Timing]:
    """Time each callable, warm. They take turns, so that a change in the machine's load falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in work}
    for call in work.values():
        call()
    for _ in range(rounds):
        for name, call in work.items():
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                samples[name].append((end - start) * 1e3)
                if end >= deadline:
                    break
    return {name: Timing.of(values) for name, values in samples.items()}


def time_row(name: str, ours: Timing, peer: Timing, peer_name: str, target: str | float | None) -> Row:
    ratio = peer.median_ms / ours.median_ms
    return Row(name, ours.median_ms, peer.median_ms, peer_name, "ms", ratio, target, ours.p99_ms, peer.p99_ms)


def lone_row(name: str, timing: Timing) -> Row:
    """For work that has no peer and no target."""
    return Row(name, timing.median_ms, None, "", "ms", None, None, timing.p99_ms)


def unmeasured(name: str, error: Exception) -> Row:
    missing = isinstance(error, ModuleNotFoundError)
    note = f'{error}: run `pip install ".[bench]"`' if missing else " ".join(str(error).split())
    return Row(name, None, None, "", "", None, None, note=note)
