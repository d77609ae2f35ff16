"""Opening a back end by name, and choosing one for `auto`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from feod_ros.backends.availability import backend_problem, check_backend
from feod_ros.backends.child import in_background
from feod_ros.backends.detector import Detector
from feod_ros.backends.engine import Engine
from feod_ros.backends.lazy_network import NOT_CALIBRATED, LazyNetwork
from feod_ros.backends.processor import cpu_features, default_threads
from feod_ros.cache import NotCachedError
from feod_ros.errors import FeodError
from feod_ros.size import Size

FASTEST_FIRST = ("tensorrt", "cuda", "openvino_int8", "openvino", "torch")


def candidates(lazy_network: LazyNetwork) -> list[tuple[str, str]]:
    """The back ends that can run, fastest first, each with the reasons why the faster ones cannot."""
    found = []
    problems: list[str] = []
    for backend in FASTEST_FIRST:
        problem = backend_problem(backend) or (_int8_problem(lazy_network) if backend.endswith("_int8") else "")
        if not problem:
            found.append((backend, "; ".join(problems)))
        elif problem not in problems:
            problems.append(problem)
    return found


def open_backend(
    lazy_network: LazyNetwork, view: Size, backend: str, threads: int | None, *, live: bool = False
) -> Detector:
    """A back end that is asked for by name opens or fails. `auto` goes on to the next, and says why.

    A `live` caller cannot wait for a compiler, and detects in PyTorch meanwhile. All others wait, so that their
    results come from one engine.
    """
    if min(view) < 1 or (threads or 0) < 0:
        raise FeodError(f"cannot run a network on a view of {view} with {threads} threads")
    check_backend(backend)
    failures: list[str] = []
    for name, reason in candidates(lazy_network) if backend == "auto" else [(backend, "")]:
        try:
            return _open(lazy_network, view, name, threads or default_threads(), "; ".join(failures) or reason, live)
        except Exception as error:  # Each runtime and driver has errors of its own.
            failures.append(f"the back end {name} failed: {' '.join(str(error).split())[:300] or repr(error)}")
    raise FeodError("; ".join(failures))


def _int8_problem(lazy_network: LazyNetwork) -> str:
    if not lazy_network.calibrated:
        return "the weights are not calibrated for INT8"
    return "" if "avx2" in cpu_features() else "INT8 needs AVX2"


def _open(lazy_network: LazyNetwork, view: Size, backend: str, threads: int, note: str, live: bool) -> Detector:
    config, runtime, quantise = lazy_network.config, backend.removesuffix("_int8"), backend.endswith("_int8")
    if quantise and not lazy_network.calibrated:
        raise FeodError(NOT_CALIBRATED)
    if runtime == "openvino":
        return _open_openvino(lazy_network, view, threads, quantise, note, live)
    if runtime == "torch":
        import torch

        from feod_ros.backends.eager import EagerEngine

        torch.set_num_threads(threads)
        return Detector(config, view, EagerEngine(lazy_network.load(), view), note)
    from feod_ros.backends.cuda.pytorch import open_cuda

    if runtime == "cuda":
        return Detector(config, view, open_cuda(lazy_network.load(), view), note)
    from feod_ros.backends.tensorrt.prepare import prepare

    precision = "int8" if quantise else "fp16"
    if not live:
        return Detector(config, view, prepare(lazy_network, view, precision)(), note)
    detector = Detector(config, view, open_cuda(lazy_network.load(), view), "a TensorRT engine is being prepared")
    detector.switch_when_ready(in_background(partial(prepare, lazy_network, view, precision)))
    return detector


def _open_openvino(network: LazyNetwork, view: Size, threads: int, quantise: bool, note: str, live: bool) -> Detector:
    from feod_ros.backends.openvino import OpenVinoEngine

    open_engine = partial(OpenVinoEngine, network, view, threads, quantise=quantise)
    with suppress(NotCachedError):
        return Detector(network.config, view, open_engine(may_compile=not live), note)

    def compile_engine() -> Callable[[], Engine]:
        engine = open_engine()
        return lambda: engine

    from feod_ros.backends.stand_in import StandInEngine

    detector = Detector(
        network.config, view, StandInEngine(network, view, threads), "OpenVINO's form is being compiled"
    )
    detector.switch_when_ready(in_background(compile_engine))
    return detector
