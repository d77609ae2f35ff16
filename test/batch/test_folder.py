"""What a batch writes, skips and leaves alone."""

import os
import shutil
from pathlib import Path

import pytest
from drives import contents, rows_of, save_drive
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from square_scene import START_US, scene

import feod_ros
from feod_ros.batch.folder import claimed
from feod_ros.batch.names import output_names
from feod_ros.cli import main
from feod_ros.inputs import EventChunk
from feod_ros.recordings.search import find_recordings

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(recordings="drives", out="out", **options):
    """The names of those that were not skipped."""
    results = feod_ros.detect_all(recordings, out, model="external", **options)
    assert [result.error for result in results if result.error] == []
    return [result.summary["name"] for result in results if not result.skipped]


def test_the_summary_tells_of_each_recording_and_a_bad_one_stops_nothing(capsys):
    save_drive(Path("drives/whole.mcap"), scene(0.4))
    unplugged = (item for item in scene(2) if not isinstance(item, EventChunk) or item.arrival_us < START_US + 500_000)
    save_drive(Path("drives/unplugged.mcap"), unplugged, name="bus")
    Path("drives/cut.mcap").write_bytes(Path("drives/unplugged.mcap").read_bytes()[:1_500_000])
    Path("drives/=junk.mcap").write_text("not a bag")
    Path("empty").mkdir()
    Path("drives/lost").mkdir()
    Path("drives/lost/metadata.yaml").touch()
    assert main(["detect", "drives", "gone.bag", "empty", "--out-dir", "out", "--model", "external"]) == 1
    rows = rows_of(Path("out"))
    whole, unplugged = rows["whole"], rows["unplugged"]
    assert (whole["status"], whole["frame_rate_hz"], whole["damage"], whole["error"]) == ("done", "25.0", "", "")
    assert float(whole["duration_s"]) == pytest.approx(0.4, abs=0.02)
    assert float(whole["event_rate_hz"]) == pytest.approx(20_000, rel=0.02)
    assert [row[f"objects_{name}"] for row in (whole, unplugged) for name in ("car", "bus")] == ["1", "0", "0", "1"]
    assert (whole["events_usable"], unplugged["frames_usable"]) == ("1.0", "1.0")
    assert float(unplugged["events_usable"]) == pytest.approx(0.5, abs=0.02)
    assert "no events are coming" in unplugged["warnings"]
    assert "cut short" in rows["cut"]["damage"]
    assert (rows["'=junk"]["status"], rows["'=junk"]["objects_car"]) == ("failed", "")
    assert rows["empty"]["status"] == rows["lost"]["status"] == "failed"
    assert "does not exist" in rows["gone"]["error"]
    assert "=junk.mcap failed" in capsys.readouterr().err
    assert sorted(path.name for path in Path("out").glob("*.jsonl")) == ["cut.jsonl", "unplugged.jsonl", "whole.jsonl"]


def test_a_second_run_does_only_what_is_missing_or_has_changed():
    for name in "abc":
        save_drive(Path(f"drives/{name}.mcap"))
    Image.new("L", (160, 120), 255).save("mask.png")
    assert made(mask="mask.png") == ["a", "b", "c"]
    before = contents(Path("out"))
    assert made(mask=Path("mask.png").absolute(), threads=2, delay_ms=0.0) == []
    assert contents(Path("out")) == before
    Path("out/a.jsonl").unlink()
    Path("out/b.jsonl").write_text("cut")
    assert made(mask="mask.png") == ["a", "b"]
    assert contents(Path("out")) == before
    save_drive(Path("drives/c.mcap"), scene(0.1))
    assert made(mask="mask.png") == ["c"]
    Path("drives").rename("moved")
    assert made("moved", mask="mask.png") == []
    Image.new("L", (160, 120), 200).save("mask.png")
    assert made("moved", mask="mask.png") == ["a", "b", "c"]
    assert made("moved/a.mcap", mask="mask.png", rate=50) == ["a"]


def test_recordings_with_one_name_never_share_an_output_even_in_separate_runs():
    save_drive(Path("monday/drive.mcap"), name="car")
    save_drive(Path("tuesday/drive"), name="bus")
    assert made("monday") + made("tuesday") + made(["monday", "tuesday"]) == ["drive", "tuesday_drive"]
    assert '"car"' in Path("out/drive.jsonl").read_text()
    assert made(["monday", "tuesday"], "both") == ["monday_drive", "tuesday_drive"]


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_moved_recording_keeps_its_outputs_when_another_takes_its_place(runs_between):
    save_drive(Path("drives/incoming/drive.mcap"), name="car")
    assert made() == ["drive"]
    Path("drives/incoming").rename("drives/archive")
    assert not runs_between or made() == []
    save_drive(Path("drives/incoming/drive.mcap"), name="bicycle")
    assert made("drives/incoming" if runs_between else "drives") == ["incoming_drive"]
    assert '"car"' in Path("out/drive.jsonl").read_text()


@settings(derandomize=True, deadline=None)
@given(
    st.sets(
        st.lists(st.sampled_from(["a", "A", "a_a", "a_1", "to_label", "é" * 120]), min_size=1, max_size=3).map("/".join)
    )
)
def test_names_are_distinct_on_any_disk(stems):
    paths = [Path("/", stem + suffix) for stem in stems for suffix in (".mcap", ".bag")]
    names = output_names(dict.fromkeys(paths, ""), {}).values()
    assert len({name.casefold() for name in names} - {"to_label", "to_label_1"}) == len(paths)
    assert all(len(name.encode()) < 220 for name in names)


def test_a_folder_is_searched_for_bags_that_are_files_or_folders():
    save_drive(Path("drives/day/whole"))
    save_drive(Path("drives/lost_power/lost_power_0.mcap"))
    save_drive(Path("drives/lost_power/lost_power_1.mcap"), scene(0.2, start_us=START_US + 200_000))
    for name in "run/run_0.mcap", "run/run_1.mcap", "a.MP4", "._a.MP4", "notes.txt":
        shutil.copy(save_drive(Path("drives/run/run_2.mcap")), Path("drives", name))
    Path("drives/day/again").symlink_to("..")
    found = find_recordings([Path("drives"), Path("drives/day/whole/metadata.yaml")])
    assert [str(path.relative_to("drives")) for path in found] == [
        *("a.MP4", "day/whole", "lost_power", "run/run_0.mcap", "run/run_1.mcap", "run/run_2.mcap")
    ]


def test_outputs_among_the_recordings_are_not_taken_for_recordings_and_replace_none():
    before = save_drive(Path("drives/a.mcap")).read_bytes()
    assert made(out="drives", formats="mp4") == ["a"]
    assert made(out="drives", formats="mp4") == []
    (result,) = feod_ros.detect_all("drives", "drives", formats="mcap", model="external")
    assert "would overwrite" in result.error
    assert Path("drives/a.mcap").read_bytes() == before


def test_a_file_that_no_batch_wrote_is_kept():
    save_drive(Path("drives/a.mcap"))
    Path("a.jsonl").write_text("mine")
    (result,) = feod_ros.detect_all("drives", ".", model="external")
    assert "no batch wrote it" in result.error
    assert Path("a.jsonl").read_text() == "mine"


def test_a_name_that_is_not_utf_8_is_no_obstacle():
    save_drive(Path("drives/a.mcap")).rename(os.fsdecode(b"drives/stra\xdfe.mcap"))
    assert made() + made() == ["stra_e"]


def test_two_batches_cannot_share_a_folder():
    save_drive(Path("drives/a.mcap"))
    with claimed(Path("out")), pytest.raises(feod_ros.FeodError, match="another batch"):
        made()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("drives --out-dir out --format txt", "must be one of"),
        ("drives --out-dir out --workers 0", "workers must be"),
        ("drives --out-dir out --choose 0", "whole number from 1"),
        ("drives --out-dir out --choose 5 --model external", "runs none"),
        ("drives --out-dir out --rig nope.yaml", "nope.yaml"),
        ("drives --out-dir out --weights nope.safetensors", "nope.safetensors"),
        ("empty --out-dir out", "holds no recordings"),
        ("drives drives --out a.jsonl", "--out-dir"),
        ("drives --out a.jsonl --cluster auto", "goes with --out-dir"),
        ("drives --out a.jsonl --choose 5", "ends in .json"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(words, cause, capsys):
    Path("empty").mkdir()
    Path("drives").mkdir()
    Path("drives/a.mcap").touch()
    assert main(["detect", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not Path("out").exists()
