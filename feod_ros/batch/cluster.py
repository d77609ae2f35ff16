"""Workers on a Ray cluster. Ray places the work, and runs it again elsewhere if a worker or a machine dies."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from feod_ros.batch.local import ONE_THREAD, WORKERS_PER_GPU
from feod_ros.errors import FeodError

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
import ray

log = logging.getLogger(__name__)

RETRIES = 3
CONNECT_S = 5


@contextmanager
def joined(address: str) -> Iterator[None]:
    """It never starts a cluster. A connection that the caller has made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    try:
        _check_address(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env={"env_vars": ONE_THREAD})
    except (OSError, RuntimeError, ValueError) as error:
        raise FeodError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def has_gpus() -> bool:
    return ray.cluster_resources().get("GPU", 0) > 0


class ClusterPool:
    def __init__(self, threads: int, on_gpus: bool) -> None:
        # With `max_calls` at 0, a process that has used a GPU is kept too, and so is the network in it.
        remote = ray.remote(num_cpus=threads, num_gpus=on_gpus / WORKERS_PER_GPU, max_calls=0, max_retries=RETRIES)
        self._remote, self._tasks = remote(_call), dict[Future, Any]()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= threads and node.get("GPU", 0) >= on_gpus for node in nodes):
            log.warning("waiting for the cluster to gain a machine with CPU: %d and GPU: %d", threads, on_gpus)

    def submit(self, function: Callable, *arguments: Any) -> Future:
        task = self._remote.remote(function, *arguments)
        self._tasks[future := task.future()] = task
        return future

    def close(self) -> None:
        for future, task in self._tasks.items():
            if not future.done():
                ray.cancel(task, force=True)


def _call(function: Callable, *arguments: Any) -> Any:
    return function(*arguments)


def _check_address(address: str) -> None:
    """Ray would try a wrong address for many minutes, and for "local" would start a cluster with its own defaults."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("the address must be HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), CONNECT_S).close()
