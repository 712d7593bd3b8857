"""The figures that HOI-DETR's authors report for their model (arXiv:2606.17384), in percent."""

from typing import NamedTuple

from hoi_perception.graph import Role

HAND, FIRST, SECOND = (f"ap50_by_class/{role.label}" for role in Role)


class Benchmark(NamedTuple):
    title: str
    roles: frozenset[Role]
    counts: dict[str, int]  # as far as the paper gives them
    figures: tuple[tuple[int, str, float], ...]  # table, key, value
    rounding: int = 100  # of the counts
    video: bool = False


def _hand_only(title: str, value: float) -> Benchmark:
    return Benchmark(title, frozenset({Role.HAND}), {}, ((6, HAND, value),))


BENCHMARKS = {
    "hands23": Benchmark(
        "Hands23, refined",
        frozenset(Role),
        {"images": 24_600, "hand": 39_800, "firstobject": 25_000, "secondobject": 2_500},
        (
            *(
                (2, key, value)
                for key, value in {"ap50": 86.1, HAND: 93.1, FIRST: 86.5, SECOND: 78.7}.items()
            ),
            (2, "f1_matched/overall", 95.5),
            (6, HAND, 93.1),
            (8, "f1_matched/hand_object", 95.6),
            (8, "f1_matched/tool_target", 94.4),
            (8, "f1_nearest_box/hand_object", 86.1),
            (8, "f1_nearest_box/tool_target", 71.6),
            (8, "f1_most_overlap/hand_object", 93.0),
            (8, "f1_most_overlap/tool_target", 75.2),
            *(
                (10, f"ap50_by_size/{k}", v)
                for k, v in {"small": 47.6, "medium": 73.7, "large": 90.1}.items()
            ),
            *(
                (11, f"ap50_by_subset/{k}", v)
                for k, v in {"EK": 91.6, "ND": 87.0, "AR": 87.1, "CC": 71.2}.items()
            ),
        ),
    ),
    "hands23_original": Benchmark(
        "Hands23, original",
        frozenset(Role),
        {"images": 24_600, "hand": 39_800, "firstobject": 29_400, "secondobject": 2_700},
        tuple(
            (2, key, value) for key, value in {"ap50": 81.9, HAND: 93.1, FIRST: 77.4, SECOND: 75.2}.items()
        ),
        rounding=200,  # Table 9 gives two of these as sums of rounded figures.
    ),
    "hd_epic_hoi": Benchmark(
        "HD-EPIC-HOI",
        frozenset({Role.FIRST_OBJECT}),
        {"images": 35_300, "firstobject": 22_200},
        ((3, "frame_ap", 72.6), (3, "video_ap", 60.2), (3, "ltc", 61.0)),
        video=True,
    ),
    "hoist": Benchmark(
        "HOIST", frozenset({Role.FIRST_OBJECT}), {"images": 3_500, "firstobject": 3_900}, ((4, FIRST, 76.6),)
    ),
    "finebio": Benchmark(
        "FineBio",
        frozenset({Role.HAND, Role.FIRST_OBJECT}),
        {"images": 238, "hand": 465, "firstobject": 372},
        ((5, "ap50", 71.2), (5, HAND, 86.6), (5, FIRST, 55.8), (6, HAND, 86.6)),
        rounding=1,
    ),
    "whim": _hand_only("WHIM", 78.1),
    "coco_wholebody": _hand_only("COCO-WholeBody", 75.0),
    "oxford_hands": _hand_only("Oxford Hands", 74.0),
    "egohands": _hand_only("EgoHands", 98.5),
}
UNSTATED = {
    "video_ap": "the paper gives no linking settings",
    "ltc": "the paper gives no score threshold",
    "f1_nearest_box": "the paper does not define its rule",
    "f1_most_overlap": "the paper does not define its rule",
}
PROTOCOL = {"precision": "fp32", "postprocess": "benchmark", "max_detections": 1000}


def differences(
    benchmark: Benchmark, key: str, counts: dict[str, int], protocol: dict[str, object]
) -> list[str]:
    """Why one of our figures cannot be compared with the paper's. Another model is no reason."""
    reasons = (
        [
            f"{name}: {counts.get(name, 0):,}, not {count:,}"
            for name, count in benchmark.counts.items()
            if 2 * abs(counts.get(name, 0) - count) > benchmark.rounding
        ][:1]
        if benchmark.counts
        else ["the paper gives no counts"]
    )
    metric = key.partition("/")[0]
    if "predictions" in protocol:
        reasons.append("the protocol of given predictions is unknown")
    else:
        wanted = {"precision": "fp32", "link_long_side": 640} if metric.startswith("f1") else PROTOCOL
        reasons += [
            f"{name}: {protocol[name]}, not {value}"
            for name, value in wanted.items()
            if protocol[name] != value
        ]
        if not (protocol["own_long_side"] or metric.startswith("f1")):
            reasons.append(f"long_side: {protocol['long_side']}, not the model's own")
    return reasons + ([UNSTATED[metric]] if metric in UNSTATED else [])
