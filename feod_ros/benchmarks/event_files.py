"""The same events, written in each format that has a reader. Each function takes a new folder and returns the REC."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from feod_ros.benchmarks import dataset_files as files
from feod_ros.benchmarks.event_stream import SPAN_US, on_sensor, street_pictures
from feod_ros.events.batch import Events
from feod_ros.events.codecs.evt2 import TIME_HIGH
from feod_ros.events.codecs.evt3_encoder import Evt3Encoder
from feod_ros.recordings.packets import packets
from feod_ros.recordings.simulate import save_as_bag
from feod_ros.size import Size

Writer = Callable[[Events, Size, Path], Path]


def evt3_raw(events: Events, size: Size, folder: Path) -> Path:
    (folder / "a.raw").write_bytes(f"% evt 3.0\n% geometry {size}\n% end\n".encode() + Evt3Encoder().encode(events))
    return folder / "a.raw"


def evt2_raw(events: Events, size: Size, folder: Path, version: str = "2.0") -> Path:
    """In EVT 2.1, each word's mask holds one event."""
    t, x, y, p = _words(events)
    highs, starts = np.unique(t >> 6, return_index=True)
    column = x if version == "2.0" else x >> 5 << 5
    words = np.insert(p << 28 | (t & 0x3F) << 22 | column << 11 | y, starts, highs | np.uint32(TIME_HIGH << 28))
    if version == "2.1":
        words = np.column_stack([np.insert(np.uint32(1) << (x & 31), starts, 0), words])
    header = f"% evt {version}\n% endianness little\n% geometry {size}\n% end\n"
    (folder / "a.raw").write_bytes(header.encode() + words.tobytes())
    return folder / "a.raw"


def mcap(events: Events, size: Size, folder: Path, mono: bool = False) -> Path:
    save_as_bag(packets(events, size, 0, int(events.t[-1])), folder / "a.mcap", "mono" if mono else "evt3")
    return folder / "a.mcap"


def rewritten(events: Events, size: Size, folder: Path, storage: str, compression: str = "NONE") -> Path:
    writer = rosbag2.Writer(folder / "bag", version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with AnyReader([mcap(events, size, folder)]) as reader, writer:
        [topic] = reader.connections
        copy = writer.add_connection(topic.topic, topic.msgtype, typestore=reader.typestore)
        for _, arrival_ns, raw in reader.messages():
            writer.write(copy, arrival_ns, raw)
    return folder / "bag"


def ros1_bag(events: Events, size: Size, folder: Path) -> Path:
    """As rpg_dvs_ros records them: the fields of a header, the size, and a packed struct for each event."""
    store, array = get_typestore(Stores.ROS1_NOETIC), "dvs_msgs/msg/EventArray"
    store.register(get_types_from_msg("uint16 x\nuint16 y\ntime ts\nbool polarity", "dvs_msgs/msg/Event"))
    store.register(get_types_from_msg("Header header\nuint32 height\nuint32 width\nEvent[] events", array))
    with rosbag1.Writer(folder / "a.bag") as writer:
        topic = writer.add_connection("/dvs/events", array, typestore=store)
        for chunk in packets(events, size, 0, int(events.t[-1])):
            part = chunk.events
            start = np.array([0, 0, 0, 0, size.height, size.width, len(part)], "<u4")
            columns: list[np.ndarray] = [part.x, part.y, part.t // 10**6, part.t % 10**6 * 1000, part.p]
            structs = np.rec.fromarrays(columns, np.dtype("<u2,<u2,<u4,<u4,u1"))
            writer.write(topic, chunk.arrival_us * 1000, start.tobytes() + structs.tobytes())
    return folder / "a.bag"


def aedat(events: Events, size: Size, folder: Path) -> Path:
    chunks = packets(events, size, 0, int(events.t[-1]))
    files.write_aedat4(folder / "a.aedat4", size, (chunk.events for chunk in chunks))
    return folder / "a.aedat4"


def dat(events: Events, size: Size, folder: Path) -> Path:
    t, x, y, p = _words(events)
    header = f"% Version 2\n% Width {size.width}\n% Height {size.height}\n".encode() + bytes([12, 8])
    (folder / "a.dat").write_bytes(header + np.column_stack([t, x | y << 14 | p << 28]).tobytes())
    return folder / "a.dat"


def hdf5(events: Events, size: Size, folder: Path) -> Path:
    """Not compressed, since only Prophesee's SDK writes ECF."""
    import h5py

    with h5py.File(folder / "a.hdf5", "w") as file:
        columns: list[np.ndarray] = [events.x, events.y, events.p, events.t]
        row = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
        file.create_dataset("CD/events", data=np.rec.fromarrays(columns, row), chunks=True)
        file.attrs["geometry"] = str(size)
    return folder / "a.hdf5"


def aedat2(events: Events, size: Size, folder: Path) -> Path:
    t, x, y, p = _words(on_sensor(events, size, Size(346, 260)))
    words = np.column_stack([(259 - y) << 22 | (345 - x) << 12 | p << 11, t]).astype(">u4")
    (folder / "a.aedat").write_bytes(b"#!AER-DAT2.0\r\n# AEChip: Davis346red\r\n" + words.tobytes())
    return folder / "a.aedat"


def _words(events: Events) -> list[np.ndarray]:
    return [column.astype(np.uint32) for column in (events.t, events.x, events.y, events.p)]


def pku(events: Events, size: Size, folder: Path) -> Path:
    """In its converted form."""
    events, period_us = on_sensor(events, size, files.PKU_SIZE), files.PKU_FRAME_US
    batches = [events.between(start_us, start_us + period_us) for start_us in range(0, events.t[-1] + 1, period_us)]
    files.write_converted_pku(folder, "normal/a", street_pictures(files.PKU_SIZE, len(batches)), batches)
    return folder


def dsec(events: Events, size: Size, folder: Path) -> Path:
    """With frames, and a car labelled in each."""
    events, folder = on_sensor(events, size, files.DSEC_SIZE), folder / "train" / "thun_00_a"
    times_us = range(files.DSEC_FRAME_US, max(events.t[-1], SPAN_US) + 1, files.DSEC_FRAME_US)
    frames = street_pictures(files.DSEC_SIZE, len(times_us))
    files.write_dsec_sequence(folder, events, times_us, frames, [(100, 100, 80, 60)] * len(times_us))
    return folder


WRITERS: dict[str, Writer] = {
    "Prophesee .raw, evt3": evt3_raw,
    "Prophesee .raw, evt2": evt2_raw,
    "Prophesee .raw, evt21": partial(evt2_raw, version="2.1"),
    "Prophesee .dat": dat,
    "Prophesee .hdf5, not compressed": hdf5,
    "an MCAP bag, evt3": mcap,
    "an MCAP bag, mono": partial(mcap, mono=True),
    "an MCAP bag, evt3, zstd": partial(rewritten, storage="MCAP", compression="STORAGE"),
    "a db3 bag, evt3": partial(rewritten, storage="SQLITE3"),
    "a ROS 1 bag, dvs_msgs": ros1_bag,
    ".aedat4": aedat,
    ".aedat, version 2": aedat2,
    "a DSEC sequence": dsec,
    "a converted PKU-DAVIS-SOD sequence": pku,
}
