"""The lifecycle node."""

import gc
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from feod_ros import messages
from feod_ros.backends.availability import check_backend
from feod_ros.errors import FeodError
from feod_ros.events.remap import Remap
from feod_ros.ground.names import NODE_NAME
from feod_ros.logs import logging_to
from feod_ros.memory import give_memory_back, keep_freed_memory
from feod_ros.pipeline.core import rig_of
from feod_ros.pipeline.kernels import compile_aside, wait_for, warm_up_windows
from feod_ros.pipeline.mask import load_mask
from feod_ros.pipeline.network import OpenDetector, load_model
from feod_ros.pipeline.runners import NICENESS
from feod_ros.rig.rig_file import Rig
from feod_ros.ros.active_pipeline import ActivePipeline
from feod_ros.ros.diagnostics import Diagnostics
from feod_ros.ros.parameters import declare_parameters
from feod_ros.ros.publishers import Publishers
from feod_ros.ros.runtime import NodeLog
from feod_ros.tracking import Tracker

log = logging.getLogger(__name__)


class DetectorNode(LifecycleNode):
    """Spin it on a single-threaded executor: a multi-threaded one adds tens of milliseconds and loses packets."""

    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        self._configured: tuple[OpenDetector, Rig | None, Future[None], Publishers] | None = None
        self._class_names: tuple[str, ...] = ()
        self._active_pipeline: ActivePipeline | None = None
        self._while_active = ExitStack()
        self.failure: Exception | None = None
        """Why the last transition failed."""
        self._is_starting_itself = False
        with logging_to(NodeLog(self)):
            self.settings = declare_parameters(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        service = self._service_change_state
        service.callback = partial(_refusing_invalid_transitions, service.callback)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt("configure", self._configure, self.release)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt("activate", self._activate, self._deactivate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._deactivate()
        give_memory_back()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        give_memory_back()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def start(self) -> None:
        """Configure and activate, or raise why not."""
        self._is_starting_itself = True
        for trigger in self.trigger_configure, self.trigger_activate:
            trigger()
            if self.failure:
                raise self.failure
        self._is_starting_itself = False

    def release(self) -> None:
        self._while_active.close()
        if self._configured:
            self._configured[-1].close()
        self._configured = self._active_pipeline = None

    @property
    def is_active(self) -> bool:
        return self._active_pipeline is not None

    def _attempt(self, transition: str, work: Callable[[], None], undo: Callable[[], None]) -> TransitionCallbackReturn:
        self.failure = None
        try:
            work()
        except Exception as error:  # rclpy would swallow it without a word.
            undo()
            cause = error if isinstance(error, FeodError | OSError) else f"{type(error).__name__}: {error}"
            self.failure = FeodError(f"cannot {transition}: {cause}")
            if not self._is_starting_itself:
                log.error("%s", self.failure)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        rig = rig_of(self.settings)
        load_mask(self.settings)
        if not self.settings.is_external:
            check_backend(self.settings.backend)
        windows = compile_aside(warm_up_windows, Remap.warm_up)
        tracker = compile_aside(Tracker.warm_up, niceness=NICENESS // 2)  # Behind the ticks, ahead of the network.
        open_detector, self._class_names = load_model(self.settings, live=True)
        messages.warm_up()
        wait_for(windows)
        self._configured = open_detector, rig, tracker, Publishers(self)

    def _activate(self) -> None:
        assert self._configured is not None
        # A full collection over torch's objects would hold ticks up for a tenth of a second.
        gc.freeze()
        keep_freed_memory()
        active = self._while_active.enter_context(closing(ActivePipeline(self, self.settings, *self._configured)))
        self._while_active.enter_context(closing(Diagnostics(self, active)))
        self._active_pipeline = active
        log.info("active")

    def _deactivate(self) -> None:
        self._active_pipeline = None
        self._while_active.close()

    def _on_parameters(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        declarations = self.settings.declarations()
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in declarations}
        try:
            settings = replace(self.settings, **changes)
            if self._configured:
                settings.class_mask(self._class_names)
                for name in changes:
                    if not declarations[name].live and getattr(settings, name) != getattr(self.settings, name):
                        raise FeodError(f"{name} can change only while the node is unconfigured")
        except FeodError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        if self._active_pipeline:
            self._active_pipeline.change(settings)
        return SetParametersResult(successful=True)


def _refusing_invalid_transitions(change_state: Callable, request: Any, response: Any) -> Any:
    """rclpy raises out of the executor when, say, a lifecycle manager configures a node that has started itself."""
    try:
        return change_state(request, response)
    except RuntimeError as error:
        log.warning("refused a lifecycle transition: %s", error)
        response.success = False
        return response


def spin(node: DetectorNode) -> None:
    """Until interrupted."""
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    with logging_to(NodeLog(node)):
        try:
            if node.settings.autostart:
                node.start()
            while True:
                # Python sees a signal only between waits.
                executor.spin_once(timeout_sec=None if node.is_active else 0.2)
        finally:
            node.release()
            node.destroy_node()
