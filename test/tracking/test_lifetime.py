from dataclasses import replace

import numpy as np
import pytest

from feod_ros.detections import Detections
from feod_ros.errors import FeodError
from feod_ros.events.batch import Events
from feod_ros.size import Size
from feod_ros.tracking import Tracker, TrackerConfig
from feod_ros.tracking.tracker import MAX_TRACKS


def found(*rows):
    """Rows of left, top, score and label, for boxes 30 pixels a side."""
    table = np.array(rows, np.float32).reshape(-1, 4)
    return Detections(np.hstack([table[:, :2], table[:, :2] + 30]), table[:, 2], table[:, 3].astype(np.int64))


def after(tracker, t_us, *rows, **frame):
    tracker.advance(Events.empty(), t_us)
    tracker.merge(found(*rows), t_us, **frame)
    return tracker.tracks()


@pytest.fixture
def tracker():
    return Tracker(Size(640, 480))


def ids_in(seen):
    return {int(number) for tracks in seen.values() for number in tracks.ids}


def test_the_id_survives_missed_detections(scene):
    circle = scene("circle")
    seen = circle.follow(lambda t: Detections.empty() if 600_000 <= t <= 1_000_000 else circle.found(t))
    assert ids_in(seen) == {1}
    assert len(seen[2_000_000]) == 1


def test_one_missed_detection_does_not_blink_a_confident_track(scene):
    circle = scene("circle")
    seen = circle.follow(lambda t: Detections.empty() if t == 800_000 else circle.found(t))
    assert all(len(tracks) == 1 for t, tracks in seen.items() if t >= 400_000)


def test_the_id_survives_an_occlusion(scene):
    straight, hidden = scene("straight"), range(850_000, 1_100_000)
    events = straight.events[(straight.events.t < hidden.start) | (straight.events.t >= hidden.stop)]
    seen = straight.follow(lambda t: Detections.empty() if t in hidden else straight.found(t), events=events)
    assert ids_in(seen) == {1}
    assert straight.errors(seen, 1_800_000).max() < 4


def test_crossing_objects_keep_their_ids(tracker):
    for step in range(40):
        tracks = after(tracker, step * 50_000, (100 + 4 * step, 100, 0.9, 0), (250 - 4 * step, 104, 0.8, 0))
    assert tracks.ids.tolist() == [1, 2]
    assert tracks.boxes[:, 0] == pytest.approx([256, 94], abs=2)


def test_an_object_that_leaves_the_image_goes(scene):
    leave = scene("leave")
    seen = leave.follow(lambda t: leave.found(t) if t < 800_000 else None, fade_us=10_000_000)
    assert len(seen[800_000]) == 1
    assert all(len(tracks) == 0 for t, tracks in seen.items() if t >= 1_150_000)
    assert all(tracks.boxes.max(initial=0) <= leave.view.width for tracks in seen.values())


def test_an_object_cut_off_by_the_edge_keeps_its_speed(tracker):
    for step in range(26):
        tracker.advance(Events.empty(), step * 50_000)
        box = np.array([[100, 300 + 5 * step, 200, min(400 + 5 * step, 480)]], np.float32)
        tracker.merge(replace(found((0, 0, 0.9, 0)), boxes=box), step * 50_000)
    assert tracker.tracks().boxes[0] == pytest.approx(box[0], abs=2)
    assert tracker.tracks().velocity[0] == pytest.approx((0, 100), abs=5)


def test_a_missed_track_fades_within_the_fade_time(scene):
    circle = scene("circle")
    seen = circle.follow(lambda t: circle.found(t) if t < 600_000 else Detections.empty(), threshold=0, fade_us=800_000)
    assert 0 < seen[1_100_000].scores[0] < seen[900_000].scores[0] < seen[700_000].scores[0]
    assert len(seen[1_200_000]) == 0


def test_a_slow_network_does_not_make_tracks_blink(scene):
    stop = scene("stop")
    seen = stop.follow(period_us=1_500_000, delay_us=1_500_000, until_us=8_000_000, tick_us=50_000, fade_us=200_000)
    assert all(tracks.ids.tolist() == [1] for t, tracks in seen.items() if t >= 3_000_000)


def test_age_counts_from_the_instant_that_the_result_describes(scene):
    seen = scene("straight").follow()
    assert [seen[t].age_us[0] for t in (400_000, 590_000, 600_000)] == [200_000, 390_000, 200_000]


def test_a_weak_detection_continues_a_track_but_starts_none(tracker):
    after(tracker, 0, (10, 10, 0.9, 0), (200, 200, 0.2, 0))
    tracks = after(tracker, 50_000, (10, 10, 0.2, 0), (200, 200, 0.2, 0))
    assert (tracks.ids.tolist(), tracks.age_us.tolist()) == ([1], [0])


def test_a_confident_detection_brings_a_weak_track_back_at_once(tracker):
    after(tracker, 0, (10, 10, 0.5, 0))
    for step in range(1, 100):
        tracks = after(tracker, step * 10_000, (10, 10, 0.06, 0))
    assert len(tracks) == 0
    assert after(tracker, 1_000_000, (10, 10, 0.8, 0)).ids.tolist() == [1]


def test_a_doubtful_detection_waits_for_a_second_and_a_confident_one_does_not(tracker):
    after(tracker, 0)
    assert after(tracker, 100_000, (10, 10, 0.42, 0), (200, 200, 0.8, 0)).boxes[:, 0] == pytest.approx([200], abs=1)
    assert len(after(tracker, 200_000, (10, 10, 0.42, 0), (200, 200, 0.8, 0))) == 2


def test_the_first_result_is_published_whole(tracker):
    assert len(after(tracker, 0, (10, 10, 0.41, 0))) == 1


def test_passes_that_share_a_frame_do_not_confirm_each_other_at_once(tracker):
    after(tracker, 0)
    for t_us in range(2_000, 30_000, 2_000):
        assert len(after(tracker, t_us, (10, 10, 0.42, 0), frame_us=0)) == 0


def test_a_score_that_hovers_round_the_threshold_does_not_blink(tracker):
    for step in range(40):
        tracks = after(tracker, step * 100_000, (10, 10, 0.34 if step % 8 else 0.45, 0))
        assert tracks.ids.tolist() == [1] and tracks.scores[0] >= np.float32(0.4)


def test_weak_detections_do_not_lead_a_lost_track_away(tracker):
    after(tracker, 0, (100, 100, 0.9, 0))
    for step in range(1, 12):
        tracks = after(tracker, step * 100_000, (115 + 2 * step, 100, 0.1, 0))
        assert (abs(tracks.boxes[:, 0] - 100) < 3).all()
    assert len(tracks) == 0


def test_the_class_is_settled_by_history(tracker):
    bus, truck = 7_000_000_000, 3
    calls = [[bus]] * 4 + [[truck], [truck, bus]] + [[truck]] * 6
    labels = []
    for step, call in enumerate(calls):
        detections = replace(found(*[(10, 10, 0.9 - n / 10, 0) for n in range(len(call))]), labels=np.array(call))
        tracker.merge(detections, step * 100_000)
        assert tracker.tracks().ids.tolist() == [1]
        labels += tracker.tracks().labels.tolist()
    assert labels[:6] == [bus] * 6 and labels[-1] == truck


def test_the_threshold_can_change_while_running(tracker):
    assert len(after(tracker, 0, (10, 10, 0.9, 0), (200, 200, 0.5, 0))) == 2
    tracker.config.threshold = 0.7
    assert tracker.tracks().ids.tolist() == [1]
    assert tracker.tracks().scores[0] >= 0.7


def test_a_change_of_class_keeps_the_id_only_if_the_boxes_agree(tracker):
    after(tracker, 0, (10, 10, 0.6, 1), (200, 200, 0.6, 1))
    tracks = after(tracker, 20_000, (10, 10, 0.9, 3), (214, 200, 0.9, 3))
    assert dict(zip(tracks.ids.tolist(), tracks.labels.tolist(), strict=True)) == {1: 3, 2: 1, 3: 3}


def test_results_may_come_out_of_order(scene):
    straight, tracker = scene("straight"), Tracker(Size(240, 160))
    for t_us in range(100_000, 1_000_001, 100_000):
        tracker.advance(straight.events.between(t_us - 100_000, t_us), t_us)
        for described_us in (t_us - 10_000, t_us - 60_000):
            tracker.merge(straight.found(described_us), described_us)
    assert tracker.tracks().ids.tolist() == [1]
    assert abs(tracker.tracks().boxes[0] - straight.box(1_000_000)).max() < 2


def test_going_back_in_time_forgets_tracks_and_reuses_no_id(tracker):
    after(tracker, 1_000_000, (10, 10, 0.9, 0))
    assert after(tracker, 999_999, (10, 10, 0.9, 0)).ids.tolist() == [2]


def test_in_a_crowd_new_objects_displace_missed_ones(tracker):
    grid = [(40 * (n % 15), 40 * (n // 15), 0.9 - n / 1000, 0) for n in range(150)]
    assert len(after(tracker, 0, *grid)) == MAX_TRACKS
    tracks = after(tracker, 10_000, (300, 440, 0.9, 0))
    assert len(tracks) == MAX_TRACKS
    assert tracks.ids[-1] == MAX_TRACKS + 1


def test_broken_boxes_are_dropped(tracker):
    boxes = np.array([[0, 0, np.nan, 5], [5, 5, 5, 9], [9, 9, 0, 0], [0, 0, np.inf, 9], [9, 9, 30, 30]], np.float32)
    tracker.merge(replace(found(*[(0, 0, 0.9, 0)] * 5), boxes=boxes), 0)
    assert tracker.tracks().boxes.round().tolist() == [[9, 9, 30, 30]]


@pytest.mark.parametrize("options", [{"motion": "flow"}, {"threshold": 2}, {"threshold": np.nan}, {"fade_us": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(FeodError):
        TrackerConfig(**options)


def test_a_strong_box_stays_with_the_id_though_a_double_fits_it_better(tracker):
    after(tracker, 0, (100, 100, 0.6, 0))
    after(tracker, 100_000, (100, 100, 0.6, 0), (114, 100, 0.45, 0))
    assert after(tracker, 200_000, (109, 100, 0.7, 0), (99, 100, 0.2, 0)).ids.tolist() == [1]


@pytest.mark.parametrize(("foot", "kept"), [(160, True), (120, False)])
def test_a_track_is_published_while_a_nearer_object_hides_it(tracker, foot, kept):
    boxes = np.array([[60, foot - 100, 200, foot], [100, 92, 130, 122]], np.float32)
    both = replace(found((0, 0, 0.9, 1), (0, 0, 0.6, 0)), boxes=boxes)
    for t_us in range(0, 1_800_000, 100_000):
        tracker.merge(both if t_us <= 1_000_000 else both[:1], t_us)
    assert (2 in tracker.tracks().ids) == kept
    tracker.merge(both[:1], 2_100_000)
    assert tracker.tracks().ids.tolist() == [1]


@pytest.mark.parametrize(("shift", "is_moved"), [(4, False), (10, True)])
def test_a_pass_between_frames_moves_a_settled_track_only_if_it_clearly_disagrees(tracker, shift, is_moved):
    for t_us in range(0, 1_000_001, 100_000):
        after(tracker, t_us, (100, 100, 0.9, 0))
    tracks = after(tracker, 1_050_000, (100 + shift, 100, 0.9, 0), frame_us=1_000_000)
    assert (tracks.boxes[0, 0] > 100.05) == is_moved
    assert tracks.age_us.tolist() == [0]
