import importlib.util
import logging
import os
import sys

import pytest

from feod_ros import jit
from feod_ros.pipeline.kernels import compile_aside

KERNEL = """
from feod_ros.jit import njit
from feod_ros.step import STEP

@njit(cache=True, nogil=True)
def advance(value):
    return value + STEP
"""
WARM_UP = """
def warm_up():
    advance(1)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """As a new process would, imports a kernel and runs it. Gives its answer, and whether it came from the cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "feod_ros").mkdir()
    (tmp_path / "feod_ros/kernel.py").write_text(KERNEL)
    monkeypatch.setattr(jit, "__file__", str(tmp_path / "feod_ros/jit.py"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def run(step=1):
        (tmp_path / "feod_ros/step.py").write_text(f"STEP = {step}")
        jit._read.cache_clear(), jit._sources_digest.cache_clear()
        for name in ("step", "kernel"):
            spec = importlib.util.spec_from_file_location(f"feod_ros.{name}", tmp_path / f"feod_ros/{name}.py")
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(sys.modules, spec.name, module)
            spec.loader.exec_module(module)
        return module.advance(10), bool(module.advance.stats.cache_hits)

    return run


def test_a_kernel_is_compiled_once_and_again_when_a_file_that_it_imports_changes(start):
    assert [start(1), start(1), start(2), start(1)] == [(11, False), (11, True), (12, False), (11, True)]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:999] + bytes(512) + data[1511:]],
    ids=["empty", "cut short", "a zeroed block"],
)
def test_a_damaged_kernel_is_compiled_again_and_repaired(start, tmp_path, damage):
    start()
    (entry,) = (tmp_path / "cache").rglob("*.compiled")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [start(), start()] == [(11, False), (11, True)]


def test_a_kernel_that_another_calls_can_still_be_called_from_python():
    double = jit.njit()(lambda value: 2 * value)
    assert [jit.njit()(lambda value: double(value) + 1)(3), double(3)] == [7, 6]


def test_kernels_are_compiled_aside_and_then_only_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "aside.py").write_text(KERNEL.replace("from feod_ros.step import STEP", "STEP = 1") + WARM_UP)
    monkeypatch.syspath_prepend(tmp_path)
    aside = importlib.import_module("aside")
    assert not jit.runs_from_cache(aside.warm_up)
    compile_aside(aside.warm_up).result()
    assert aside.advance.stats.cache_hits
    assert compile_aside(aside.warm_up).done()


def test_a_cache_that_cannot_be_made_costs_time_and_is_named_once(start, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with caplog.at_level(logging.WARNING):
        assert [start(), start()] == [(11, False), (11, False)]
    assert caplog.text.count("XDG_CACHE_HOME") == 1


def test_a_cache_that_was_filled_and_then_made_read_only_is_still_used(start, monkeypatch):
    def refuse(*arguments, **options):  # Permissions would not stop root.
        raise OSError(30, "Read-only file system")

    start()
    for name in ("utime", "mkdir", "replace"):
        monkeypatch.setattr(os, name, refuse)
    assert [start(), start(2)] == [(11, True), (12, False)]
