"""Turns each frame's detections into a steady graph, using only the past."""

import math
from dataclasses import replace
from itertools import count

from ..graph import LINK_KINDS, SECOND, Graph, Link
from .association import associate, representatives
from .tracks import LinkTrack, Tick, Timing, Track

UNSTAMPED_STEP = 1 / 30
"""The step assumed when a stamp repeats, as it does from drivers that leave it at zero."""


class Tracker:
    """Time running backwards, or a change of image size, starts a new epoch. Ids are never reused."""

    def __init__(self, timing: Timing | None = None) -> None:
        self.timing = timing or Timing()
        self._ids, self._epoch = count(1), -1
        self._size = (0, 0)
        self._tick: Tick | None = None
        self._tracks: list[Track] = []
        self._links: dict[tuple[Track, Track], LinkTrack] = {}

    def reset(self) -> None:
        """Make the next frame start a new epoch."""
        self._tick = None

    def update(self, graph: Graph, stamp: int, start_score: float = 0) -> Graph:
        """Take one frame's detections. Those under `start_score` can only continue a confirmed track."""
        tick = self._advance(stamp, (graph.width, graph.height))
        owners = self._follow_entities(graph, tick, start_score)
        self._follow_links(graph, owners, tick)

        shown = [t for t in self._tracks if t.id is not None and tick.now - t.seen_at <= self.timing.coast]
        index = {track: position for position, track in enumerate(shown)}
        links = tuple(
            Link(index[source], index[target], link.kind, link.score, link.seen_at == tick.now, link.since)
            for (source, target), link in self._links.items()
            if source in index
            and target in index
            and link.seen_for >= self.timing.confirm
            and LINK_KINDS.get((source.role, target.role)) == link.kind
        )
        entities = tuple(track.entity(tick.now) for track in shown)
        return replace(graph, entities=entities, links=links, stamp=stamp, epoch=self._epoch)

    def _advance(self, stamp: int, size: tuple[int, int]) -> Tick:
        last = self._tick
        if last is None or stamp < last.stamp or size != self._size:
            self._epoch += 1
            self._size, self._tracks, self._links = size, [], {}
            self._tick = Tick(stamp, 0, math.inf)
        else:
            step = (stamp - last.stamp) / SECOND or UNSTAMPED_STEP
            self._tick = Tick(stamp, last.now + step, step)
        return self._tick

    def _follow_entities(self, graph: Graph, tick: Tick, start_score: float) -> dict[int, Track]:
        """Give the track of each detection that has one, by its index."""
        stands_for = representatives(graph)
        strong = sorted({index for index in stands_for if graph.entities[index].score >= start_score})
        owners = associate(self._tracks, graph, strong, tick.now)
        missed = [track for track in self._tracks if track.id is not None and track not in owners.values()]
        owners |= associate(missed, graph, sorted(set(stands_for) - set(strong)), tick.now)
        for index, track in owners.items():
            track.see(graph.entities[index], tick, self.timing)
        for index in strong:
            if index not in owners:
                owners[index] = Track(graph.entities[index], tick)
                self._tracks.append(owners[index])
            if owners[index].id is None and owners[index].seen_for >= self.timing.confirm:
                owners[index].id = next(self._ids)
        # Forgetting comes after matching, so that ids also last under a model slower than `memory`.
        self._tracks = [
            track
            for track in self._tracks
            if tick.now - track.seen_at <= (self.timing.coast if track.id is None else self.timing.memory)
        ]
        return {index: owners[chosen] for index, chosen in enumerate(stands_for) if chosen in owners}

    def _follow_links(self, graph: Graph, owners: dict[int, Track], tick: Tick) -> None:
        found = {
            (owners[link.source], owners[link.target]): link
            for link in sorted(graph.links, key=lambda link: link.score)
            if {link.source, link.target} <= owners.keys() and owners[link.source] is not owners[link.target]
        }
        for ends, link in found.items():
            self._links.setdefault(ends, LinkTrack(link.kind, link.score, tick.stamp)).see(link.score, tick)
        alive = set(self._tracks)
        for ends, track in list(self._links.items()):
            if ends not in found and all(end.seen_at == tick.now for end in ends):
                track.apart_for += tick.step
            if track.apart_for > self.timing.link_hold or not alive.issuperset(ends):
                del self._links[ends]
