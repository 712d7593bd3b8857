"""Stable ids, smoothed boxes, roles and links, and contact events."""

from ..settings import Timing
from .tracker import KEEP_SHARE, Tracker, with_last_events

__all__ = ["KEEP_SHARE", "Timing", "Tracker", "with_last_events"]
