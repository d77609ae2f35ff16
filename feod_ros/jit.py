"""numba's `njit`, with our own cache in place of numba's.

numba's cache raises on a damaged file, a read-only folder or a full disk, and runs stale code after a change to a file
that a kernel only calls into.
"""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from feod_ros.cache import KERNELS, NotCachedError

_IMPORT = re.compile(r"^(?:from|import) (feod_ros[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_may_compile = ContextVar("may_compile", default=True)


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable], Any]:
    def decorate(function: Callable) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        both: dict[str, Any] = {"no_cfunc_wrapper": True, **options}
        inner: dict[str, Any] = {"no_cpython_wrapper": True, **both}
        kernel: Any = numba.njit(**both)(function)
        kernel.callee = numba.njit(**inner)(function)
        kernel.__class__ = _Kernel
        if cache:
            kernel._cache = _KernelCache(function)
        return kernel

    return decorate


def runs_from_cache(warm_up: Callable[[], object]) -> bool:
    """Run `warm_up`, but give up at the first kernel that would have to be compiled."""
    token = _may_compile.set(False)
    try:
        warm_up()
    except NotCachedError:
        return False
    finally:
        _may_compile.reset(token)
    return True


class _Kernel(CPUDispatcher):
    """Other kernels call a twin that Python cannot: unpacking Python's objects is a third of the code to compile."""

    callee: Any

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_


class _KernelCache(NullCache):
    """One file for each signature, so that processes which compile at the same time share no index."""

    def __init__(self, function: Callable) -> None:
        code = function.__code__
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        versions = numba.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        place = function.__module__, function.__qualname__, code.co_firstlineno
        self._key = place, _sources_digest(Path(code.co_filename)), dumps(captured), versions

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # All that compiled code needs. `refresh` would import the whole compiler.
        content = KERNELS.load((self._key, str(sig), target_context.codegen().magic_tuple()))
        if content is None and not _may_compile.get():
            raise NotCachedError
        return content and CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # Addresses hold in this process only.
            KERNELS.store((self._key, str(sig), cres.codegen.magic_tuple()), dumps(cres._reduce()))


@functools.cache
def _sources_digest(path: Path) -> str:
    """Of a file and all of ours that it imports, at any depth, since their kernels and constants are compiled in."""
    sources: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file], imported = _read(file)
            waiting += imported
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()


@functools.cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files of ours that it imports."""
    text, root = path.read_text("utf-8"), Path(__file__).parents[1]
    stems = [
        root.joinpath(*module.split("."), name)
        for module, names in _IMPORT.findall(text)
        for name in ("", *re.findall(r"\w+", names))
    ]
    return text, [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()]
