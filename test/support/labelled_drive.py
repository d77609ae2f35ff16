"""Bags of the sliding square with COCO labels, and what labelling tools make of such a file."""

import json
import random
from dataclasses import replace

import numpy as np
from square_scene import START_US, box_at, scene

from feod_ros.inputs import Frame
from feod_ros.recordings import open_recording
from feod_ros.recordings.picture_names import PictureNames
from feod_ros.recordings.simulate import save_as_bag


def write_drive(path, seconds=0.8, start_us=START_US, shift=0, name="car", skip=3):
    """The frames are twice the sensor's size, `shift` pixels to its right, and on another clock. Gives the labels."""
    inputs = [
        replace(item, convert=lambda rgb=item.rgb: np.roll(rgb, shift, 1)) if isinstance(item, Frame) else item
        for item in scene(seconds, start_us=start_us, scale=2)
    ]
    path.parent.mkdir(exist_ok=True)
    save_as_bag(inputs, path)
    names, stamps = PictureNames.of(open_recording(path)), [one.t_us for one in inputs if isinstance(one, Frame)]
    images = [
        {"id": t_us, "file_name": f"out_frames/{names.name(t_us)}", "width": 320, "height": 240, "t_us": t_us}
        for t_us in stamps[skip:]
    ]
    annotations = [
        {"image_id": t_us, "category_id": 2, "bbox": [int(box_at(t_us, 2)[0]) + shift, 90, 60, 60], "iscrowd": 0}
        for t_us in stamps[skip:]
    ]
    categories = [{"id": 1, "name": "pedestrian"}, {"id": 2, "name": name}]
    return {"images": images, "annotations": annotations, "categories": categories}


def joined(first, second):
    return first | {key: first[key] + second[key] for key in ("images", "annotations")}


def exported(coco, rename, first_id, extras):
    """With new ids, names and order, and none of our own keys."""
    rng = random.Random(0)
    images, annotations = (rng.sample(coco[key], len(coco[key])) for key in ("images", "annotations"))
    categories = coco["categories"][::-1]
    image_ids, category_ids = (
        {one["id"]: n for n, one in enumerate(table, first_id)} for table in (images, categories)
    )
    return {
        "images": [
            {"id": image_ids[one["id"]], "file_name": rename(one["file_name"].split("/")[-1])}
            | {key: one[key] for key in ("width", "height")}
            for one in images
        ],
        "categories": [{"id": category_ids[one["id"]], "name": one["name"].title()} for one in categories],
        "annotations": [
            {"id": n, "image_id": image_ids[one["image_id"]], "category_id": category_ids[one["category_id"]]}
            | {"bbox": one["bbox"], "segmentation": [], "iscrowd": 0}
            | extras
            for n, one in enumerate(annotations, first_id)
        ],
    }


def through_cvat(coco):
    return exported(coco, str, 1, {"attributes": {"occluded": False, "rotation": 0.0}})


def through_label_studio(coco):
    return exported(coco, lambda name: f"images\\5d41402a__9c1185a5-{name}", 0, {"ignore": 0})


def saved(coco, path, encoding="utf-8"):
    path.write_text(json.dumps(coco), encoding)
    return path
