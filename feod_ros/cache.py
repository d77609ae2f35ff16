"""Compiled code on disk: written whole, checked when read, and rebuilt when damaged."""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from feod_ros.files import atomic_output

log = logging.getLogger(__name__)

DIGEST_BYTES = 32


def cache_folder() -> Path:
    """Where compiled code and the demo's recording are kept. It may not exist yet."""
    # Unlike `Path.home`, this does not raise for a user without a home, as in many containers.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "feod_ros"  # noqa: PTH111


@dataclass(frozen=True)
class Cache:
    """Bytes by key. One that is read-only is still read, and one that cannot be used at all only costs time."""

    subfolder: str
    limit_bytes: int
    """Past this, the least recently used entries are deleted."""

    def load(self, key: object) -> bytes | None:
        path = self._path(key)
        try:
            with path.open("rb") as file:
                digest, content = file.read(DIGEST_BYTES), file.read()
        except OSError:
            return None
        if hashlib.sha256(content).digest() != digest:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def store(self, key: object, content: bytes) -> None:
        path = self._path(key)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_output(path) as partial, partial.open("wb") as output:
                output.writelines([hashlib.sha256(content).digest(), content])
        except OSError as error:
            _warn_once(cache_folder(), error.strerror)
            return
        with contextlib.suppress(OSError):  # Another process may be deleting too.
            self._evict(path.parent)

    def is_writable(self) -> bool:
        folder = cache_folder() / self.subfolder
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)

    @contextlib.contextmanager
    def building(self, key: object) -> Iterator[None]:
        """Lets one process in at a time, so that the others of a batch find its result instead of building too."""
        path = self._path(key).with_suffix(".lock")
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                fcntl.flock(held.enter_context(path.open("wb")), fcntl.LOCK_EX)
            yield
            with contextlib.suppress(OSError):
                path.unlink()

    def _path(self, key: object) -> Path:
        return cache_folder() / self.subfolder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.compiled"

    def _evict(self, folder: Path) -> None:
        total = 0
        for path in sorted(folder.glob("*.compiled"), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > self.limit_bytes:
                path.unlink()


NETWORKS = Cache("", 2 << 30)
KERNELS = Cache("kernels", 128 << 20)


class NotCachedError(Exception):
    """For a caller that has something better to do than wait for a compiler."""


def cached(key: object, build: Callable[[], bytes] | None) -> bytes:
    """What `build` gave for this key, now or in an earlier run."""
    if (content := NETWORKS.load(key)) is not None:
        return content
    if build is None:
        raise NotCachedError
    with NETWORKS.building(key):
        if (content := NETWORKS.load(key)) is None:
            NETWORKS.store(key, content := build())
    return content


@functools.cache
def _warn_once(folder: Path, cause: str | None) -> None:
    log.warning("cannot write to %s (%s), so each start compiles again: set XDG_CACHE_HOME to a writable folder",
                folder, cause)  # fmt: skip
