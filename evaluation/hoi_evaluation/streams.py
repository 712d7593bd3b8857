"""Predictions in time, with the labelled frames among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hoi_perception.graph import SECOND, Graph
from hoi_perception.settings import KEEP_SHARE

from .found import NOTHING, Found, Packed
from .labels import Dataset


@dataclass
class Stream:
    """One clip's or bag's stamped graphs. `labels` gives, by position, the image that labels one."""

    name: str
    graphs: Sequence[Graph]
    labels: dict[int, int]
    all_truths: Sequence[Graph] = ()  # stamped, where some labelled frames have no graph

    def above(self, score: float) -> "Stream":
        """Without weaker detections. What a tracker has shown stays."""
        return replace(
            self, graphs=[g.keep(lambda e: e.id is not None or e.score >= score) for g in self.graphs]
        )

    def smoothed(self, score_threshold: float) -> "Stream":
        from hoi_perception.tracking import Tracker  # SciPy is slow to import.

        tracker, least = Tracker(), KEEP_SHARE * score_threshold
        found = (graph.sightings(least) for graph in self.graphs)
        return replace(
            self, graphs=[tracker.update(graph, graph.stamp or 0, score_threshold) for graph in found]
        )


def streams_of(dataset: Dataset, found: Found, fps: float, least_score: float = 0) -> list[Stream]:
    """Times are the labels' stamps, or else their frame numbers or positions over `fps`."""
    streams = []
    for name, indices in dataset.clips().items():
        graphs = []
        for position, index in enumerate(indices):
            image, pack = dataset.images[index], found[index]
            stamp = round((position if image.frame is None else image.frame) / fps * SECOND)
            if not len(pack.links):
                pack = pack._replace(rows=pack.rows[pack.rows[:, 4] >= least_score])
            graphs.append(pack.graph(stamp=stamp if image.truth.stamp is None else image.truth.stamp))
        streams.append(Stream(name, graphs, dict(enumerate(indices))))
    return streams


def found_in(streams: Sequence[Stream], image_count: int) -> Found:
    packs = [NOTHING] * image_count
    for stream in streams:
        for position, image in stream.labels.items():
            packs[image] = Packed.of(stream.graphs[position])
    return Found.of(packs)
