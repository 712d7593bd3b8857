"""What is remembered of one entity, and of one link, between frames."""

from dataclasses import dataclass
from typing import NamedTuple

from ..graph import Entity, LinkKind
from .smoothing import BoxFilter, share

SCORE_SECONDS = 0.2


@dataclass(frozen=True)
class Timing:
    """The tracker's patience, in seconds."""

    confirm: float = 0.12
    """How long a new entity, link or role must last before it is shown."""
    coast: float = 0.12
    """How long a missed entity is still shown."""
    memory: float = 0.8
    """How long a missed entity keeps its id and its links."""
    link_hold: float = 0.25
    """How long a link is still shown after it was last found between two visible entities."""


class Tick(NamedTuple):
    """One frame's place in time."""

    stamp: int
    now: float  # seconds since the epoch began
    step: float  # seconds since the frame before; infinite for the first, whose findings show at once


class Track:
    def __init__(self, entity: Entity, tick: Tick) -> None:
        self.id: int | None = None  # given once it is confirmed
        self.role, self.score, self.box = entity.role, entity.score, BoxFilter(entity.box)
        self.first_seen = self.last_seen = tick.stamp
        self.seen_at, self.seen_for = tick.now, tick.step
        self._other_role_for = 0.0

    def see(self, entity: Entity, tick: Tick, timing: Timing) -> None:
        self.box.update(entity.box, tick.now - self.seen_at)
        self.score += share(tick.now - self.seen_at, SCORE_SECONDS) * (entity.score - self.score)
        self.last_seen, self.seen_at = tick.stamp, tick.now
        self.seen_for += tick.step
        self._other_role_for = 0 if entity.role == self.role else self._other_role_for + tick.step
        if self._other_role_for >= timing.confirm:
            self.role, self._other_role_for = entity.role, 0

    def entity(self, now: float) -> Entity:
        box = tuple(self.box.predict(now - self.seen_at).tolist())
        return Entity(
            self.role, box, self.score, self.id, self.seen_at == now, self.first_seen, self.last_seen
        )


@dataclass
class LinkTrack:
    kind: LinkKind
    score: float
    since: int
    seen_at: float = 0
    seen_for: float = 0
    apart_for: float = 0
    """How long both ends have been visible without it. An occlusion says nothing, and does not count."""

    def see(self, score: float, tick: Tick) -> None:
        self.score += share(tick.step, SCORE_SECONDS) * (score - self.score)
        self.seen_at, self.seen_for, self.apart_for = tick.now, self.seen_for + tick.step, 0
