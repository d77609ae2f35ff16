"""ECF, the filter that compresses each chunk of events in Prophesee's HDF5 files.

A chunk holds a count and two flags, the first time, run lengths of time steps, and then the addresses in one of three
layouts. Prophesee's own plugin comes only with its SDK, and trusts every length in the file.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feod_ros.errors import MalformedMessageError
from feod_ros.events.batch import Events
from feod_ros.jit import njit

HDF5_FILTER = 0x8ECF
_MAX_EVENTS = 0xFFFF
_HEADER_BYTES = 12
_ROW_RUNS, _POLARITY_RUNS = (2, 5), (1, 7)
"""The bytes of a run, and how many of their bits hold its length."""


def decode_ecf(chunk: bytes) -> Events:
    """In the chunk's own order, and not checked against a sensor's size."""
    info = int.from_bytes(chunk[:4], "little")
    count, packs_rows, packs_columns = info >> 2, info & 2, info & 1
    if len(chunk) < _HEADER_BYTES or count > _MAX_EVENTS:
        raise MalformedMessageError("an ECF chunk has a damaged header")
    data, events = np.frombuffer(chunk, np.uint8), Events.empty(count)
    at = _read_times(data, _HEADER_BYTES, int.from_bytes(chunk[4:_HEADER_BYTES], "little", signed=True), events.t)
    if packs_rows:
        addresses = _unpack(data, at, count, 24)
        events.y[:], events.x[:], events.p[:] = addresses >> 12 & 0x7FF, addresses >> 1 & 0x7FF, addresses & 1
    elif packs_columns:
        addresses = _unpack(data, _read_runs(data, at, *_ROW_RUNS, events.y), count, 12)
        events.x[:], events.p[:] = addresses >> 1, addresses & 1
    else:
        at = _read_columns(data, _read_runs(data, at, *_ROW_RUNS, events.y), events.x)
        _read_runs(data, at, *_POLARITY_RUNS, events.p)
    return events


def _unpack(data: NDArray[np.uint8], at: int, count: int, bits: int) -> NDArray[np.uint32]:
    """Four values share three words. A word holds the upper bits of one, and then the lower bits of the next."""
    groups, third = -(-count // 4), bits // 3
    length = groups * bits // 2
    if at + length > len(data):
        raise MalformedMessageError("an ECF chunk ends early")
    a, b, c = data[at : at + length].view(f"<u{bits // 6}").reshape(-1, 3).T.astype(np.uint32)
    values = (
        a >> third,
        a & (1 << third) - 1 | b >> 2 * third << third,
        b & (1 << 2 * third) - 1 | c >> bits << 2 * third,
        c & (1 << bits) - 1,
    )
    return np.column_stack(values).ravel()[:count]


@njit(cache=True, nogil=True)
def _number(data: NDArray, at: int, length: int) -> int:
    """A little-endian number of one or two bytes."""
    if at + length > len(data):
        raise MalformedMessageError("an ECF chunk ends early")
    return np.int64(data[at]) | (np.int64(data[at + 1]) << 8 if length == 2 else 0)  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def _read_times(data: NDArray, at: int, t_us: int, t: NDArray) -> int:
    """A byte holds a step and a run's length. A step of 15 instead gives four more bits of a longer step."""
    done = shift = 0
    while done < len(t):
        step, run = divmod(_number(data, at, 1), 16)
        at += 1
        if step == 15:
            t_us, shift = t_us + (run << shift % 64), shift + 4
            continue
        if run == 15:
            run, at = _number(data, at, 2), at + 2
        t_us, shift = t_us + step, 0
        for i in range(done, min(done + run, len(t))):
            t[i] = t_us
        done += run
    return at


@njit(cache=True, nogil=True)
def _read_runs(data: NDArray, at: int, length: int, run_bits: int, values: NDArray) -> int:
    """A number of `length` bytes holds a value and a run's length. All ones say that a longer length follows."""
    done = 0
    while done < len(values):
        value, run = divmod(_number(data, at, length), 1 << run_bits)
        at += length
        if run == (1 << run_bits) - 1:
            run, at = _number(data, at, 2), at + 2
        for i in range(done, min(done + run, len(values))):
            values[i] = value
        done += run
    return at


@njit(cache=True, nogil=True)
def _read_columns(data: NDArray, at: int, x: NDArray) -> int:
    """A word holds a column, and a mask of the five after it, from its highest bit down."""
    done = 0
    while done < len(x):
        column, mask = divmod(_number(data, at, 2), 32)
        at += 2
        for offset in range(6):
            if (32 | mask) >> 5 - offset & 1 and done < len(x):
                x[done] = column + offset
                done += 1
    return at
