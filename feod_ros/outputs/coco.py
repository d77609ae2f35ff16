"""The frames and the network's boxes as a COCO data set, for correcting in a labelling tool."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from feod_ros.detections import Detections
from feod_ros.errors import FeodError
from feod_ros.files import atomic_output
from feod_ros.inputs import Frame
from feod_ros.outputs.drawing import jpeg
from feod_ros.outputs.jsonl import left_top_width_height, rounded
from feod_ros.outputs.writers import Source, Write, frames_folder
from feod_ros.pipeline.tick import FrameDetections, Moment, Output
from feod_ros.recordings.picture_names import PictureNames
from feod_ros.size import Size


class Picture(NamedTuple):
    name: str
    size: Size
    t_us: int
    found: Detections
    why: str = ""
    """It was chosen for labelling."""


def saved_picture(folder: Path, names: PictureNames, frame: Frame, found: Detections, why: str = "") -> Picture:
    name = names.name(frame.t_us)
    (folder / name).write_bytes(jpeg(frame.rgb))
    return Picture(name, frame.size, frame.t_us, found, why)


class DataSet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Where its pictures are to be saved."""
        self.pictures: dict[str, Picture] = {}
        self.class_names: Sequence[str] = ()

    def add(self, pictures: Iterable[Picture], class_names: Sequence[str]) -> None:
        self.pictures |= {picture.name: picture for picture in pictures}
        self.class_names = class_names

    def as_json(self) -> str:
        if not self.pictures:
            raise FeodError("COCO output needs frames, and there are none that the network could use")
        images: list[dict] = []
        annotations: list[dict] = []
        for image_id, (name, size, t_us, found, why) in enumerate(self.pictures.values(), 1):
            image = {"id": image_id, "file_name": f"{self.folder.name}/{name}", **size._asdict(), "t_us": t_us}
            images.append(image | {"why": why} if why else image)
            boxes, scores = left_top_width_height(found.boxes), rounded(found.scores, 4)
            for box, score, label in zip(boxes, scores, found.labels.tolist(), strict=True):
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label + 1}
                shape = {"bbox": box, "area": round(box[2] * box[3], 2), "segmentation": []}  # Importers expect all.
                annotations.append({**ids, **shape, "iscrowd": 0, "score": score})
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(self.class_names)]
        info = {"description": "Model-labelled by feod_ros"}
        return json.dumps({"info": info, "images": images, "annotations": annotations, "categories": categories})


@contextmanager
def new_data_set(path: Path) -> Iterator[DataSet]:
    """The file and its folder of frames appear only when they are complete, and never in the place of others."""
    folder = frames_folder(path)
    if path.is_file() or folder.exists():
        raise FeodError(f"{path} or {folder.name} exists, and may hold corrections: remove both or choose another name")
    with atomic_output(path) as partial, atomic_output(folder) as partial_folder:
        partial_folder.mkdir()
        yield (data_set := DataSet(partial_folder))
        partial.write_text(data_set.as_json(), encoding="utf-8")


@contextmanager
def writer(path: Path, source: Source) -> Iterator[Write]:
    with new_data_set(path) as data_set:
        names = PictureNames.of(source.recording)

        def write(output: Output | Moment) -> None:
            # Stamps repeat in a bag that loops.
            if isinstance(output, FrameDetections) and names.name(output.frame.t_us) not in data_set.pictures:
                picture = saved_picture(data_set.folder, names, output.frame, output.detections)
                data_set.add([picture], output.class_names)

        yield write
