"""Reads COCO annotation files whose annotations carry links."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from hoi_perception.errors import HoiError, first_line
from hoi_perception.graph import LINK_KINDS, Entity, Graph, Link, Role

ROLES = {role.label: role for role in Role}


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    truth: Graph
    group: str
    """Images of one group, such as one video, look alike and must stay on one side of a split."""
    exhaustive: frozenset[Role]
    """The roles for which an unlabelled region is known to be background."""


class _Image(BaseModel):
    id: int
    file_name: str
    width: PositiveInt
    height: PositiveInt
    group: str | int | None = None


class _Annotation(BaseModel):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    interacts_with: list[int] = []
    interaction: int = -1  # the official files' single link
    iscrowd: bool = False
    ignore: bool = False


class _Category(BaseModel):
    id: int
    name: str


class _Info(BaseModel):
    exhaustive: dict[str, bool] = {}


class _File(BaseModel):
    info: _Info = Field(default_factory=_Info)
    categories: list[_Category]
    images: list[_Image]
    annotations: list[_Annotation]


def read_coco(path: Path) -> list[LabelledImage]:
    """Categories are found by name, and others are left out. Image paths start at the file's folder."""
    try:
        file = _File.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise HoiError(f"{path}: not a readable COCO file ({first_line(error)})") from error
    names = {category.id: category.name.strip().lower() for category in file.categories}
    roles = {number: ROLES[name] for number, name in names.items() if name in ROLES}
    if not roles:
        raise HoiError(f"{path}: has none of the categories {', '.join(ROLES)}")
    stated = {name.strip().lower(): value for name, value in file.info.exhaustive.items()}
    exhaustive = frozenset(role for role in roles.values() if stated.get(role.label, True))

    image_ids = {image.id for image in file.images}
    by_image = defaultdict(list)
    for annotation in file.annotations:
        if annotation.image_id not in image_ids or annotation.category_id not in names:
            raise HoiError(f"{path}: annotation {annotation.id} names an unknown image or category")
        if annotation.iscrowd and annotation.category_id in roles:
            raise HoiError(f"{path}: annotation {annotation.id} is a crowd box, which has no links")
        by_image[annotation.image_id].append(annotation)
    return [
        LabelledImage(
            path.parent / image.file_name,
            _graph(image, by_image[image.id], roles, path),
            image.file_name if image.group is None else str(image.group),
            exhaustive,
        )
        for image in file.images
    ]


def _graph(image: _Image, annotations: list[_Annotation], roles: dict[int, Role], path: Path) -> Graph:
    ids = {annotation.id for annotation in annotations}
    if len(ids) < len(annotations):
        raise HoiError(f"{path}: two annotations of image {image.id} share an id")
    kept = [a for a in annotations if a.category_id in roles and not a.ignore and min(a.bbox[2:]) >= 1]
    index = {annotation.id: position for position, annotation in enumerate(kept)}
    entities = tuple(
        Entity(roles[a.category_id], (a.bbox[0], a.bbox[1], a.bbox[0] + a.bbox[2], a.bbox[1] + a.bbox[3]))
        for a in kept
    )
    links = set()
    for annotation in kept:
        for other in {*annotation.interacts_with, annotation.interaction} - {-1}:
            if other not in ids:
                raise HoiError(f"{path}: annotation {annotation.id} links to {other}, not in its image")
            if other in index:
                # Either end may carry a link. One between two 1st objects has no kind, and is left out.
                source, target = sorted((index[annotation.id], index[other]), key=lambda i: entities[i].role)
                kind = LINK_KINDS.get((entities[source].role, entities[target].role))
                if kind is not None:
                    links.add((source, target, kind))
    return Graph(image.width, image.height, entities, tuple(Link(*link) for link in sorted(links)))
