"""Compiling a network for OpenVINO. It runs in a child process."""

from collections.abc import Callable, Sequence

import torch
import torch.fx.config
from torch import Tensor, nn

from feod_ros.backends import int8
from feod_ros.backends.openvino import cpu_options, openvino
from feod_ros.backends.parts import EventPart, FramePart, event_inputs, example_inputs, folded
from feod_ros.models.base import FrameCache, Network
from feod_ros.size import Size


@torch.no_grad()
def compile_parts(load: Callable[[], Network], input_size: Size, options: dict, quantise: bool) -> bytes:
    """The compiled frame part's length in 8 bytes, the frame part, and the event part."""
    torch.set_num_threads(1)  # Idle threads spin, and the program that waits for us may be taking in events.
    torch.fx.config.do_not_emit_stack_traces = True
    network = int8.quantised(load(), int8.CPU) if quantise else folded(load())
    inputs = example_inputs(network, input_size)
    frame = _compile(FramePart(network), [inputs["frame"]], options)
    cache = [torch.zeros(tuple(port.shape)) for port in frame.outputs]
    event = _compile(EventPart(network), event_inputs(inputs, cache), options)
    blobs = [model.export_model().getvalue() for model in (frame, event)]
    return b"".join([len(blobs[0]).to_bytes(8, "little"), *blobs])


def _compile(part: nn.Module, inputs: Sequence[Tensor], options: dict) -> openvino.CompiledModel:
    program = torch.export.export(part, tuple(inputs), strict=False)
    model = openvino.convert_model(program, input=[each.shape for each in inputs])
    return openvino.Core().compile_model(model, "CPU", options)


def int8_frame_part(network: Network, input_size: Size, threads: int) -> Callable[[Tensor], FrameCache]:
    """For training, which runs it in this process on one uint8 frame at a time."""
    frame = example_inputs(network, input_size)["frame"]
    compiled = _compile(FramePart(int8.quantised(network, int8.CPU)), [frame], cpu_options(threads))
    return lambda frame: tuple(map(torch.from_numpy, compiled(frame.numpy()).to_tuple()))
