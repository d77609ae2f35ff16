from dataclasses import replace

import numpy as np
import pytest
from event_samples import SIZE, events_from, random_events, rows

from feod_ros.errors import FeodError
from feod_ros.events.blocks import BlockPool
from feod_ros.events.buffer import EventBuffer
from feod_ros.events.cell_sums import CellSums, cell_of_pixel
from feod_ros.events.representations import SUM_OF_KIND, Representation, SlidingWindow, build
from feod_ros.size import Size

START_US = 1_700_000_000_000_000


def plainly(events, end_us, kind, bins, window_us):
    window = np.zeros((bins * 2 if kind == "event_image" else bins, SIZE.height, SIZE.width))
    for t, x, y, p in rows(events.between(end_us - window_us, end_us)):
        since_us = t - (end_us - window_us)
        index = (since_us - 1) * bins // window_us
        if kind == "voxel_grid":
            window[:, y, x] += (2 * p - 1) * np.maximum(0, 1 - abs(np.arange(bins) - since_us * (bins - 1) / window_us))
        elif kind == "event_image":
            window[2 * index + p, y, x] += 1
        else:
            window[index, y, x] += 2 * p - 1
    return 2 / (1 + np.exp(-window / 2)) - 1 if kind == "sigmoid" else window


@pytest.mark.parametrize("kind", SUM_OF_KIND)
def test_each_representation_matches_its_definition_and_a_coarser_grid_takes_means(kind):
    events, representation, end_us = random_events(8000, 1500, START_US), Representation(kind, 5, 1000), START_US + 1200
    expected = plainly(events, end_us, kind, 5, 1000)
    np.testing.assert_allclose(build(events, end_us, SIZE, SIZE, representation), expected, atol=1e-5)
    if kind != "sigmoid":
        means = expected.reshape(-1, 6, 8, 8, 8).mean(axis=(2, 4))
        np.testing.assert_allclose(build(events, end_us, SIZE, Size(8, 6), representation), means, atol=1e-5)


@pytest.mark.parametrize("grid", [Size(45, 31), Size(100, 70), Size(100, 20)])
def test_an_even_scene_stays_even_on_any_grid(grid):
    events = events_from([(1, x, y, 1) for x in range(SIZE.width) for y in range(SIZE.height)] + [(1, 999, 999, 1)])
    window = build(events, 1, SIZE, grid, Representation(bins=1))
    assert window.shape == (1, grid.height, grid.width)
    np.testing.assert_allclose(window, 1, atol=1e-6)


@pytest.mark.parametrize(("pixels", "cells"), [(2048, 2047), (1280, 333), (346, 173), (6, 4)])
def test_each_pixel_falls_in_the_cell_that_holds_its_centre(pixels, cells):
    events = events_from([(1, x, 0, x % 3 > 0) for x in range(pixels)])
    cell = cell_of_pixel(pixels, cells)
    expected = np.bincount(cell, events.p * 2.0 - 1) / np.bincount(cell)
    window = build(events, 1, Size(pixels, 1), Size(cells, 1), Representation(bins=1))
    np.testing.assert_allclose(window[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("kind", SUM_OF_KIND)
def test_sliding_equals_building_afresh_through_jumps_and_late_events(kind):
    events, representation = random_events(200_000, 600_000, START_US), Representation(kind, 3, 50_000)
    sliding, rng, end_us = SlidingWindow(representation, SIZE, Size(40, 30)), np.random.default_rng(0), START_US
    for step_us in rng.choice([0, 1, 4167, 12_500, 12_500, 20_001, -9000, 70_000], 40).tolist():
        end_us += step_us
        arrived = events.between(end_us - 50_000, end_us - int(rng.choice([0, 0, 9000])))
        assert np.array_equal(sliding.at(arrived, end_us), build(arrived, end_us, SIZE, Size(40, 30), representation))


@pytest.mark.parametrize("kind", SUM_OF_KIND)
@pytest.mark.parametrize("grid", [SIZE, Size(45, 31)])
def test_sparse_windows_equal_dense_ones_and_leave_nothing_behind_in_the_array(kind, grid, monkeypatch):
    representation, counts = Representation(kind, 3, 1000), [100, 0, 30, 450, 5000, 100, 100]
    sliding, outs = SlidingWindow(representation, SIZE, grid), np.ones((2, representation.channels, *grid[::-1]), "f4")
    windows = [random_events(count, 1500, 1000 * step) for step, count in enumerate(counts)]
    found = [sliding.at(each, 1000 * step + 1200, outs[step // 6]).copy() for step, each in enumerate(windows)]
    monkeypatch.setattr("feod_ros.events.representations.CELLS_PER_EVENT", 10**9)
    for step, each in enumerate(windows):
        np.testing.assert_array_equal(found[step], build(each, 1000 * step + 1200, SIZE, grid, representation))


def test_overlapping_windows_add_each_event_once(monkeypatch):
    added, add = [], CellSums.add

    def counted(self, planes, events, after_us, until_us):
        added.append(len(events.between(after_us, until_us)))
        add(self, planes, events, after_us, until_us)

    monkeypatch.setattr(CellSums, "add", counted)
    events, sliding = random_events(100_000, 1_000_000), SlidingWindow(Representation(), SIZE, Size(16, 12))
    for end_us in range(12_500, 1_000_001, 12_500):
        sliding.at(events, end_us)
    assert len(events) <= sum(added) < 1.05 * len(events)


@pytest.mark.parametrize("settings", [("histogram", 5, 1000), ("voxel_grid", 1, 1000), ("sigmoid", 5, 0)])
def test_an_impossible_representation_is_refused(settings):
    with pytest.raises(FeodError):
        Representation(*settings)


@pytest.mark.parametrize("seed", range(3))
def test_the_buffer_gives_any_window_whole_and_never_changes_what_it_handed_out(seed):
    rng, events = np.random.default_rng(seed), random_events(20_000, 3_000_000)
    events = replace(events, t=events.t // 500 * 500)  # Ties, some of which straddle two blocks.
    buffer, end, dropped_us, handed = EventBuffer(BlockPool(500)), 0, -1, []
    for count in rng.choice([1, 90, 333, 700], 60).tolist():
        buffer.append(events[end : end + count])
        end += count
        newest_us = int(events.t[:end][-1])
        buffer.drop_until(dropped_us := max(dropped_us, newest_us - int(rng.integers(700_000, 1_500_000))))
        kept = events[:end].between(dropped_us, newest_us)
        assert len(buffer) == len(kept)
        for until_us in newest_us, newest_us - int(rng.integers(900_000)):
            span = until_us - int(rng.choice([50_000, 800_000])), until_us
            handed.append((buffer.history, span, kept.between(*span)))
    assert max(len(history.parts) for history, _, _ in handed) > 2
    assert all(rows(history.between(*span)) == rows(expected) for history, span, expected in handed)


def test_a_block_is_handed_out_again_only_when_no_view_of_it_is_left():
    pool = BlockPool(100)
    kept = pool.take(100).x[5:9]
    address = kept.ctypes.data
    others = [pool.take(100) for _ in range(3)]
    assert address not in [each.x[5:].ctypes.data for each in others]
    del kept
    pool._spares[-1][:] = 7  # Only a block that was kept can still hold this.
    assert (pool.take(100).p == 7).all()
