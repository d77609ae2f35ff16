"""On a first start, the kernels are compiled on another core while this one gets the network ready."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import wait

from feod_ros.backends.child import in_background, run_in_child
from feod_ros.cache import KERNELS
from feod_ros.events import representations
from feod_ros.jit import runs_from_cache
from feod_ros.size import Size

log = logging.getLogger(__name__)

WarmUp = Callable[[], None]


def compile_aside(*warm_ups: WarmUp) -> Callable[[], None]:
    """Load the kernels that `warm_ups` run, or start a process that caches them. The result waits for that process.

    If it fails, or the cache cannot be written, each kernel is compiled on first use.
    """
    if all(map(runs_from_cache, warm_ups)):
        return lambda: None
    compiled = in_background(lambda: run_in_child(f"{__name__}:_run", warm_ups))

    def wait_for_it() -> None:
        if not compiled.done():
            log.info("waiting for the kernels to compile, which only a first start does")
            wait([compiled])

    return wait_for_it


def warm_up_windows() -> None:
    """Those of the shipped models, on small cells and on large ones."""
    for cell_px in (1, 8):
        representations.warm_up(representations.Representation(), Size(cell_px, 1), Size(1, 1))


def _run(warm_ups: Sequence[WarmUp]) -> bytes:
    with KERNELS.building(__file__):
        for warm_up in warm_ups:
            warm_up()
    return b""
