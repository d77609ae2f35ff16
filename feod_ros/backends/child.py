"""Compiling in a process of its own: exporters hold the GIL for seconds, and keep the memory that they took."""

import ctypes
import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from feod_ros.errors import FeodError

_PR_SET_PDEATHSIG = 1
T = TypeVar("T")


def run_in_child(function: str, *arguments: object) -> bytes:
    """What `function`, named as "module:name", returns for the arguments. The child never outlives this call."""
    command = [sys.executable, "-m", __name__, function, str(os.getpid())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    child = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True, env=environment)
    if child.returncode:
        last_lines = " ".join(child.stderr.decode(errors="replace").strip().splitlines()[-2:])
        raise FeodError(f"its compiler stopped with code {child.returncode}: {last_lines[-250:]}")
    # Whatever the interpreter printed as it started comes first.
    return child.stdout[-8 - int.from_bytes(child.stdout[-8:], "little") : -8]


def in_background(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    # An executor's thread would hold up the program's exit until the work was over.
    threading.Thread(target=run, name="feod-compiler", daemon=True).start()
    return future


def end_with_parent(parent: int, how: signal.Signals = signal.SIGKILL) -> None:
    """Only the kernel can stop a process whose parent is killed outright."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(how), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _serve(function: str, parent: int) -> None:
    end_with_parent(parent)
    gc.set_threshold(200_000)  # Compilers make millions of objects, and would spend a quarter of their time on them.
    # The result goes by a pipe, as a vehicle's disk may be read-only. What compilers print joins the log.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as result:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            content = pkgutil.resolve_name(function)(*pickle.load(sys.stdin.buffer))
        except FeodError as error:
            sys.stdout.flush()
            sys.exit(str(error))
        result.writelines([content, len(content).to_bytes(8, "little")])


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
    os._exit(0)  # Taking PyTorch apart would keep the parent waiting for a second.
