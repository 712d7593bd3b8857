import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hoi_evaluation.average_precision import ap50_by_role
from hoi_evaluation.coco import LabelledImage, read_coco
from hoi_evaluation.links import link_f1
from hoi_perception.errors import HoiError
from hoi_perception.graph import Entity, Graph, Link, LinkKind, Role

HAND, FIRST, SECOND = Role


def coco(annotations, images=1, **more):
    return {
        "categories": [
            {"id": 7, "name": "Hand"},
            {"id": 1, "name": "firstobject"},
            {"id": 2, "name": "secondobject"},
            {"id": 3, "name": "other"},
        ],
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 200, "height": 200} for n in range(images)],
        "annotations": [
            {"id": n, "image_id": 0, "bbox": [n, 0, 10, 20], **a} for n, a in enumerate(annotations, 1)
        ],
        **more,
    }


def read(tmp_path, content):
    (tmp_path / "labels.json").write_text(json.dumps(content))
    return read_coco(tmp_path / "labels.json")


def test_links_are_read_from_either_end_and_never_join_two_first_objects(tmp_path):
    annotations = [
        {"category_id": 3},
        {"category_id": 7, "interacts_with": [3, 1]},
        {"category_id": 1, "interacts_with": [4, 5]},
        {"category_id": 1, "interaction": 2},
        {"category_id": 2, "interaction": -1},
    ]
    (image,) = read(tmp_path, coco(annotations, info={"exhaustive": {"secondobject": False}}))
    assert [entity.role for entity in image.truth.entities] == [HAND, FIRST, FIRST, SECOND]
    assert image.truth.entities[0].box == (2, 0, 12, 20)
    assert [(link.source, link.target, link.kind) for link in image.truth.links] == [
        (0, 1, 0),
        (0, 2, 0),
        (1, 3, 1),
    ]
    assert image.exhaustive == {HAND, FIRST}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"interaction": 9}, "annotation 1 links to 9"),
        ({"image_id": 9}, "annotation 1 names an unknown image"),
        ({"bbox": [1, 2]}, "annotations.0.bbox"),
        ({"iscrowd": 1}, "crowd"),
    ],
)
def test_a_faulty_record_is_named(tmp_path, fault, cause):
    with pytest.raises(HoiError, match=cause):
        read(tmp_path, coco([{"category_id": 7} | fault]))


def test_ap50_equals_pycocotools(tmp_path):
    random, ids = np.random.default_rng(0), [7, 1, 2]
    truths = [
        {
            "image_id": n % 20,
            "category_id": ids[n % 3],
            "bbox": random.uniform(20, 90, 4).tolist(),
            "area": 1,
            "iscrowd": 0,
        }
        for n in range(90)
    ]
    found = [
        truth | {"bbox": (truth["bbox"] + random.uniform(-15, 15, 4)).tolist(), "score": random.random()}
        for truth in truths[10:] * 2
    ]
    images = read(tmp_path, coco(truths, images=20, info={}))

    def entity(record):
        x, y, w, h = record["bbox"]
        return Entity(Role(ids.index(record["category_id"])), (x, y, x + w, y + h), record["score"])

    graphs = [Graph(200, 200, tuple(entity(r) for r in found if r["image_id"] == n)) for n in range(20)]
    reference = COCO(tmp_path / "labels.json")
    evaluation = COCOeval(reference, reference.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    expected = evaluation.eval["precision"][0, :, :, 0, -1].mean(0)[[0, 1, 3]]
    assert ap50_by_role(images, graphs) == pytest.approx(
        dict(zip([FIRST, SECOND, HAND], expected, strict=True))
    )


def pair(x, object_x):
    return Entity(HAND, (x, 0, x + 10, 10)), Entity(FIRST, (object_x, 0, object_x + 10, 10))


def test_link_f1_needs_both_boxes_and_counts_each_true_link_once():
    links = tuple(Link(n, n + 1, LinkKind.HAND_OBJECT) for n in (0, 2, 4))
    truth = LabelledImage(
        Path(), Graph(200, 200, (*pair(0, 5), *pair(50, 55)), links[:2]), "", frozenset(Role)
    )
    found = Graph(200, 200, (*pair(0, 5), *pair(1, 6), *pair(50, 65)), links)  # right, repeated, misplaced
    assert link_f1([truth], [found]) == {LinkKind.HAND_OBJECT: 2 * 1 / (3 + 2)}


def test_roles_that_are_not_labelled_exhaustively_are_not_scored():
    graph = Graph(200, 200, pair(0, 5), (Link(0, 1, LinkKind.HAND_OBJECT),))
    whole = LabelledImage(Path(), graph, "", frozenset(Role))
    hands_only = replace(whole, truth=Graph(200, 200, graph.entities[:1]), exhaustive=frozenset({HAND}))
    assert ap50_by_role([hands_only, whole], [graph, graph]) == pytest.approx({HAND: 1, FIRST: 1})
    assert link_f1([hands_only, whole], [graph, graph]) == {LinkKind.HAND_OBJECT: 1}
    assert ap50_by_role([hands_only], [Graph(200, 200)]) == {HAND: 0}
