"""rclpy's QoS events, which moved after Humble."""

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:
    from rclpy.qos_event import (  # type: ignore[no-redef]
        PublisherEventCallbacks,
        SubscriptionEventCallbacks,
        UnsupportedEventTypeError,
    )

__all__ = ["UNWATCHED", "SubscriptionEventCallbacks", "UnsupportedEventTypeError"]

UNWATCHED = PublisherEventCallbacks(use_default_callbacks=False)
"""For our publishers. The executor would poll two handlers of each at every packet, which is half the cost of a turn.

They only warn of a subscriber that does not match, and that subscriber logs the same warning itself.
"""
