import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from event_samples import SIZE, events_in, random_events
from square_scene import VIEW, SquareDetector

from feod_ros.benchmarks import intake, passes, recordings, scenes, whole_answer, yolo
from feod_ros.benchmarks.event_files import WRITERS
from feod_ros.benchmarks.measure import Options
from feod_ros.cli import main
from feod_ros.errors import FeodError
from feod_ros.evaluation.results import Instant, RecordingResult
from feod_ros.messages.wire import WireWriter
from feod_ros.size import Size

EVENTS = random_events(3000, 200_000)


def bench(capsys, *areas):
    status = main(["bench", "--json", "--seconds", "0.001", "--only", *areas])
    return status, json.loads(capsys.readouterr().out)


@pytest.fixture(autouse=True)
def few_events(monkeypatch):
    for area in ("intake", "recordings", "training"):
        monkeypatch.setattr(f"feod_ros.benchmarks.{area}.event_stream", lambda recording: (EVENTS, SIZE))


@pytest.mark.parametrize("title", WRITERS)
def test_each_timed_reader_gets_every_event(tmp_path, title):
    events = events_in(recordings.opened(WRITERS[title](EVENTS, SIZE, tmp_path)))
    np.testing.assert_array_equal(events.t - events.t[0], EVENTS.t - EVENTS.t[0])
    assert events.p.sum() == EVENTS.p.sum()


def test_without_the_peers_our_side_is_still_timed(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "evt3", None)
    monkeypatch.setattr(intake, "ARRAY_EVENTS", 100)
    status, rows = bench(capsys, "intake")
    decoding = next(row for row in rows if row["name"].startswith("EVT3 decoding"))
    assert (status, decoding["peer"], decoding["ratio"]) == (0, None, None)
    assert decoding["ours"] > 0
    assert "scripts/bench" in decoding["note"]


def test_a_missing_extra_costs_only_its_own_row(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "h5py", None)
    status, rows = bench(capsys, "recordings")
    hdf5, skipped = (row for row in rows if row["ours"] is None)
    assert (status, len(rows)) == (0, len(WRITERS) + 2)
    assert "hdf5" in hdf5["name"]
    assert "DSEC" in skipped["name"]
    assert 'pip install ".[bench]"' in skipped["note"]


def test_an_area_that_fails_fails_the_run_but_keeps_the_other_rows(monkeypatch, capsys):
    def refuse(options):
        raise FeodError("no internet")

    monkeypatch.setattr(recordings, "rows", refuse)
    status, (failure, *loaders) = bench(capsys, "recordings", "training")
    assert (status, failure["note"]) == (1, "no internet")
    assert [row["ours"] > 0 for row in loaders] == [True, True]


@pytest.mark.parametrize("flags", [["--seconds", "0"], ["--seconds", "nan"], ["--recording", "nope.raw"]])
def test_a_bad_option_is_refused_before_any_timing(flags, capsys):
    assert main(["bench", *flags]) == 1
    assert flags[1] in capsys.readouterr().err


@pytest.mark.parametrize("has_peer", [False, True])
def test_a_network_row_has_a_ratio_only_against_the_peer(has_peer, monkeypatch):
    monkeypatch.setattr(passes, "STREAM_US", 50_000)
    calls = []
    peer = (lambda: calls.append(None)) if has_peer else None
    full, event = passes.pass_rows(
        "CPU", "hyper_feod", SquareDetector(VIEW), VIEW, peer, "YOLO", Options(seconds=0.001)
    )
    assert (full.target, event.target, bool(calls)) == (1, 2, has_peer)
    assert [row.ratio for row in (full, event)] == [row.peer / row.ours if has_peer else None for row in (full, event)]


def test_the_peer_gets_our_input_size_rounded_up_to_its_stride():
    assert [yolo.padded(size) for size in (Size(640, 352), Size(468, 352))] == [(640, 352), (480, 352)]


def test_a_missing_peer_is_named(tmp_path):
    with pytest.raises(FeodError, match="python, does not exist"):
        yolo.exported(tmp_path / "bin/python", "openvino", VIEW)


def test_the_age_of_the_boxes_counts_the_delay_and_the_wait_for_the_next():
    stamps_us = range(scenes.START_US, scenes.START_US + 2_000_000, 40_000)
    answers = [(t_us + 10_000, WireWriter(t_us, "").finish()) for t_us in stamps_us]
    ages_ms = whole_answer.ages_ms(answers, scenes.START_US + whole_answer.SKIP_US + 1_000_000)
    assert (ages_ms.min(), round(ages_ms.mean()), round(ages_ms.max())) == (10, 30, 50)


def test_a_labelled_instant_is_scored_on_the_newest_boxes_that_had_come_by_then():
    instants = [Instant(SimpleNamespace(t_us=t_us), None) for t_us in (0, 10, 20, 30)]
    no_delay = RecordingResult("", VIEW, 0, (), (), instants)
    found = [each.found for each in whole_answer.standing(no_delay, [5, 11, 20], ["a", "b", "c"]).instants]
    assert (len(found[0]), *found[1:]) == (0, "a", "c", "c")
