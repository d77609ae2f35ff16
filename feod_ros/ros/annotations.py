"""A frame's tracks as Foxglove's image annotations, to be drawn over the camera's own image."""

from foxglove_msgs.msg import Color, ImageAnnotations, Point2, PointsAnnotation, TextAnnotation

from feod_ros.outputs.annotations import BLACK, LINE_LOOP, THICKNESS, annotations
from feod_ros.pipeline.tick import FrameTracks
from feod_ros.ros.conversions import stamp


def image_annotations(output: FrameTracks) -> ImageAnnotations:
    timestamp, message = stamp(output.frame.t_us), ImageAnnotations()
    timestamp.nanosec += output.frame.sub_us_ns
    for corners, colour, text, (left, top), font_size in annotations(output, output.frame.size.width):
        points = [Point2(x=x, y=y) for x, y in corners]
        outline = {"points": points, "outline_color": _colour(*colour), "thickness": THICKNESS}
        message.points.append(PointsAnnotation(timestamp=timestamp, type=LINE_LOOP, **outline))
        if text:
            style = {"font_size": font_size, "text_color": _colour(*BLACK), "background_color": _colour(*colour)}
            position = Point2(x=left, y=top)
            message.texts.append(TextAnnotation(timestamp=timestamp, position=position, text=text, **style))
    return message


def _colour(red: float, green: float, blue: float, alpha: float) -> Color:
    return Color(r=red, g=green, b=blue, a=alpha)
