"""The graph of one frame: the vocabulary of detections, tracks and labels alike.

Boxes are corner pixels of the source image. Times are integer nanoseconds on the frames' clock.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
Rgb = NDArray[np.uint8]

SECOND = 1_000_000_000


class Role(IntEnum):
    """What an entity is in its frame. The values are the model's class indices."""

    HAND = 0
    FIRST_OBJECT = 1  # touched by a hand
    SECOND_OBJECT = 2  # acted on by a held tool

    @property
    def label(self) -> str:
        """The class name in annotation and prediction files."""
        return self.name.lower().replace("_", "")


class LinkKind(IntEnum):
    HAND_OBJECT = 0
    TOOL_TARGET = 1


LINK_KINDS = {
    (Role.HAND, Role.FIRST_OBJECT): LinkKind.HAND_OBJECT,
    (Role.FIRST_OBJECT, Role.SECOND_OBJECT): LinkKind.TOOL_TARGET,
}
"""The only (source, target) roles that can be linked."""


@dataclass(frozen=True, slots=True)
class Entity:
    """A hand or an object. `id` and the times are set once it is tracked."""

    role: Role
    box: Box
    score: float = 1.0
    id: int | None = None
    observed: bool = True
    first_seen: int | None = None
    last_seen: int | None = None


@dataclass(frozen=True, slots=True)
class Link:
    """A contact. `source` and `target` are indices into the graph's `entities`."""

    source: int
    target: int
    kind: LinkKind
    score: float = 1.0
    observed: bool = True
    since: int | None = None


@dataclass(frozen=True, slots=True)
class Graph:
    """Everything seen in one frame. Ids are comparable only within one `epoch`."""

    width: int
    height: int
    entities: tuple[Entity, ...] = ()
    links: tuple[Link, ...] = ()
    stamp: int | None = None
    epoch: int = 0
    model: str = ""

    @property
    def hands(self) -> list[Entity]:
        return [entity for entity in self.entities if entity.role == Role.HAND]

    @property
    def objects(self) -> list[Entity]:
        return [entity for entity in self.entities if entity.role != Role.HAND]

    def ends(self, link: Link) -> tuple[Entity, Entity]:
        """The hand and its object, or the tool and its target."""
        return self.entities[link.source], self.entities[link.target]

    def boxes(self) -> NDArray[np.float64]:
        """The entities' boxes as an (N, 4) array."""
        return np.array([entity.box for entity in self.entities], dtype=np.float64).reshape(-1, 4)


@dataclass(frozen=True, slots=True)
class Frame:
    """A picture, (height, width, 3). One without a stamp is a still, and is never tracked."""

    rgb: Rgb
    stamp: int | None = None
    name: str = ""
