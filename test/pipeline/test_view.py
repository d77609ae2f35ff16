from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from square_scene import START_US, VIEW, SquareDetector, box_at, scene

from feod_ros.boxes import iou
from feod_ros.events.batch import Events
from feod_ros.events.simulator import SensorModel, Simulator
from feod_ros.inputs import EventChunk, Frame, Intrinsics, Roi
from feod_ros.pipeline.offline import replay
from feod_ros.pipeline.tick import FrameDetections, Tick
from feod_ros.recordings import open_recording
from feod_ros.rig.registration import Registration
from feod_ros.rig.rig_file import Rig, save_rig
from feod_ros.rig.view import View
from feod_ros.settings import Settings
from feod_ros.size import Size

CASES = Path(__file__).parents[3] / "shared/data/cases"
RIGS = {
    "narrow": (Size(80, 120), [[1, 0, -70], [0, 1, 0], [0, 0, 1]]),
    "wide": (Size(320, 240), [[1, 0, 80], [0, 1, 60], [0, 0, 1]]),
    "mirrored": (Size(80, 120), [[-1, 0, 149], [0, 1, 0], [0, 0, 1]]),
    "turned": (Size(120, 160), [[0, -1, 119], [1, 0, 0], [0, 0, 1]]),
    "apart": (Size(80, 120), [[1, 0, 500], [0, 1, 0], [0, 0, 1]]),
}


def seen_by(sensor, homography, inputs, inverted=False):
    for item in inputs:
        if isinstance(item, EventChunk):
            events = item.events
            x, y, _ = np.array(homography) @ [events.x, events.y, np.ones(len(events), int)]
            moved = Events(events.t, x.astype(np.uint16), y.astype(np.uint16), events.p ^ np.uint8(inverted))
            item = replace(item, events=moved[(moved.x < sensor.width) & (moved.y < sensor.height)], size=sensor)
        yield item


@pytest.mark.parametrize("name", RIGS)
def test_any_rig_covers_the_whole_frame_with_one_id_and_no_worse_than_without_events(name, tmp_path):
    sensor, homography = RIGS[name]
    save_rig(Rig(np.array(homography, float), 0, VIEW, sensor), tmp_path / "rig.yaml")

    def run(inputs, **settings):
        outputs = list(replay(inputs, Settings(rate=50, network_rate=0, **settings), SquareDetector, delay_us=100_000))
        ticks = [output for output in outputs if isinstance(output, Tick)]
        found = [output.detections.boxes for output in outputs if isinstance(output, FrameDetections)]
        return ticks, found, np.mean([iou(tick.tracks.boxes, box_at(tick.t_us)[None]).max() for tick in ticks])

    ticks, found, accuracy = run(seen_by(sensor, homography, scene(3, frame_us=200_000)), rig=tmp_path / "rig.yaml")
    _, found_alone, accuracy_alone = run(scene(3, frame_us=200_000, events=False))
    np.testing.assert_array_equal(found[:14], found_alone)
    assert {tuple(tick.tracks.ids) for tick in ticks} == {(1,)}
    assert accuracy >= accuracy_alone
    if name in ("narrow", "mirrored"):
        np.testing.assert_allclose(cv2.boundingRect(ticks[0].event_outline), [70, 0, 80, 120], atol=2)
    else:
        assert ticks[0].event_outline is None


@pytest.mark.parametrize(("name", "share"), [("narrow", 0), ("wide", 0.75), ("apart", 1)])
def test_the_view_knows_how_much_of_the_sensor_is_outside_the_frame(name, share):
    sensor, homography = RIGS[name]
    registration = Registration(VIEW, sensor, Rig(np.array(homography, float), 0, VIEW, sensor))
    assert View.of(registration).unused_share == pytest.approx(share, abs=0.02)


def test_an_inverted_and_turned_sensor_is_put_right_even_with_no_frames(tmp_path):
    homography = [[-1, 0, 159], [0, -1, 119], [0, 0, 1]]
    save_rig(Rig(np.array(homography, float), 0, VIEW, VIEW, inverted_polarity=True), tmp_path / "rig.yaml")
    upright = list(scene(0.1, frames=False))
    *_, tick = replay(seen_by(VIEW, homography, upright, True), Settings(rig=tmp_path / "rig.yaml"), SquareDetector)
    expected = Events.concatenate([chunk.events for chunk in upright]).between(tick.t_us - 20_000, tick.t_us)
    for column in "txyp":
        np.testing.assert_array_equal(getattr(tick.events, column), getattr(expected, column))


@pytest.mark.parametrize("slip_px", [0, 7])
def test_a_recording_warns_of_a_narrow_event_camera_that_has_slipped(slip_px, tmp_path, caplog):
    texture = cv2.resize(np.random.default_rng(0).integers(30, 225, (40, 100, 3), np.uint8), (800, 320))
    simulator, inputs = Simulator(VIEW, SensorModel(), 0), []
    for index, t_us in enumerate(range(0, 6_000_000, 125_000)):
        picture, top = np.ascontiguousarray(texture[:240, 3 * index : 3 * index + 320]), 60 + slip_px
        events = simulator.step(np.ascontiguousarray(picture[top : top + 120, 80:240]), t_us)
        inputs += [EventChunk(events, VIEW, t_us), Frame.from_rgb(t_us, picture)]
    save_rig(Rig(np.array([[1.0, 0, -80], [0, 1, -60], [0, 0, 1]])), tmp_path / "rig.yaml")
    assert list(replay(inputs, Settings(rig=tmp_path / "rig.yaml", tracking=False, rate=1), SquareDetector))
    assert ("run `feod calibrate`" in caplog.text) == bool(slip_px)


def camera(size, focal, distortion=()):
    return Intrinsics(size, (focal, 0, (size.width - 1) / 2, 0, focal, (size.height - 1) / 2, 0, 0, 1), distortion)


def every_pixel(size, times):
    y, x = np.tile(np.indices(size[::-1]).reshape(2, -1), times).astype(np.uint16)
    return Events(START_US + np.arange(len(x)), x, y, np.ones(len(x), np.uint8))


def test_a_frame_of_another_shape_keeps_it_and_events_spread_over_it_without_a_pattern():
    view = View.of(Registration(Size(1280, 720), Size(128, 96)))
    assert view.size.width / view.size.height == pytest.approx(16 / 9, rel=0.01)
    events = view.remap(every_pixel(Size(128, 96), 20))
    for counts in np.bincount(events.x)[1:-1], np.bincount(events.y)[1:-1]:
        assert counts.std() < 0.08 * counts.mean()
    assert len(events) / np.prod(view.size) == pytest.approx(20, rel=0.03)


def test_events_land_where_the_lenses_put_them_and_none_from_where_a_lens_model_folds():
    frame, sensor = Size(640, 480), Size(200, 150)
    rig = Registration.best(frame, sensor, None, camera(frame, 900, (-0.3,)), camera(sensor, 60))
    view, given = View.of(rig), every_pixel(sensor, 1)
    events = view.remap(given)
    source = given[events.t - START_US]
    assert np.abs(source.x - 99.5).max() < 26
    truth = rig.points_to_frame(np.column_stack([source.x, source.y]))
    landed = view.registration.points_to_frame(np.column_stack([events.x, events.y]))
    pitch = frame.width / view.size.width
    assert np.abs(landed - truth).max() < 1.1 * pitch
    assert np.abs((landed - truth).mean(axis=0)).max() < 0.1 * pitch


@pytest.mark.parametrize("has_rig", [False, True])
def test_a_cropped_frame_lies_on_its_part_of_the_sensor(has_rig):
    whole, part = Size(640, 360), Size(160, 90)
    cropped = replace(camera(part, 500), roi=Roi(160, 136, 320, 180), uncropped=camera(whole, 500))
    rig = Rig(np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]), 0, whole) if has_rig else None
    registration = Registration.best(part, Size(320, 180), rig, cropped, None)
    np.testing.assert_allclose(
        registration.points_to_frame(np.array([[80, 68], [90, 70]])), [[0, 0], [10, 2]], atol=1e-6
    )
    assert registration.method.endswith("cropped to 320x180 from (160, 136)")
    assert Registration.best(whole, Size(320, 180), None, cropped, None).is_scaling


@pytest.mark.skipif(not CASES.is_dir(), reason="../shared/data is not here")
def test_the_recorded_cases_of_a_stray_event_and_a_cropped_frame():
    clean, stray, roi = (
        [output for output in replay(open_recording(CASES / name), None, SquareDetector) if isinstance(output, Tick)]
        for name in ("clean", "stray_event", "roi")
    )
    assert [(tick.t_us, tick.tracks.ids.tolist()) for tick in stray] == [
        (tick.t_us, tick.tracks.ids.tolist()) for tick in clean
    ]
    whole = clean[-1].events
    inside = whole[(whole.x >= 80) & (whole.x < 240) & (whole.y >= 68) & (whole.y < 158)]
    assert len(inside) > 100
    np.testing.assert_array_equal([roi[-1].events.x + 80, roi[-1].events.y + 68], [inside.x, inside.y])
