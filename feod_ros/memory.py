"""What glibc does with memory that is freed. These change the whole process, so only our own commands call them."""

import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Or each large packet's and frame's pages go back to the system, and the next one faults them in again."""
    for option, size in (_M_TRIM_THRESHOLD, 128 << 20), (_M_MMAP_THRESHOLD, 32 << 20):
        ctypes.CDLL(None).mallopt(option, size)


def give_memory_back() -> None:
    gc.unfreeze()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
