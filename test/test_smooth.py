"""`hoi smooth`, and the video metrics that judge it."""

import gzip
import json

import numpy as np
import pytest
from parity_cases import shared_file

from hoi_evaluation.tubes import Tube
from hoi_evaluation.video import Clip, frame_ap, ltc, video_ap

HAND = {"box": [100, 200, 200, 300], "score": 0.9, "class_id": 0, "class_name": "hand"}
CUP = {"box": [150, 200, 250, 300], "score": 0.6, "class_id": 1, "class_name": "firstobject"}
HOLD = {"detections": [HAND, CUP], "hf": [{"a": 0, "b": 1, "prob": 0.9}], "fs": []}
NOTHING = {"detections": [], "hf": [], "fs": []}


def demo_file(records, fps=30, stride=1, **changes):
    frames = [
        {"frame_idx": n, "processed": n % stride == 0, **records[n - n % stride]} for n in range(len(records))
    ]
    head = {"type": "video", "video_path": "a.mp4", "fps": fps, "width": 640, "height": 480, "score_thr": 0.3}
    return json.dumps(head | {"frame_stride": stride, "frames": frames} | changes)


def smoothed(hoi, tmp_path, text, *options):
    (tmp_path / "in.json").write_text(text)
    result = hoi("smooth", "in.json", "--out", "out.json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads((tmp_path / "out.json").read_text())


@pytest.mark.parametrize(("fps", "ids", "coasted"), [(60, {1, 2}, 7), (10, {1, 2, 3, 4}, 1)])
def test_the_official_demos_file_is_timed_by_its_fps(hoi, tmp_path, fps, ids, coasted):
    file = smoothed(hoi, tmp_path, demo_file([HOLD] * 20 + [NOTHING] * 20 + [HOLD] * 20, fps, note="mine"))
    found = [detection for frame in file["frames"] for detection in frame["detections"]]
    assert (file["note"], file["format_version"], len(file["frames"])) == ("mine", 1, 60)
    assert {detection["id"] for detection in found} == ids
    assert sum(not detection["observed"] for detection in found) == 2 * coasted
    assert [e["kind"] for frame in file["frames"] for e in frame.get("events", [])] == ["began", "lost"] * (
        len(ids) // 2
    )


def test_a_skipped_frames_repeat_is_no_observation(hoi, tmp_path):
    file = smoothed(
        hoi, tmp_path, demo_file([NOTHING] * 3 + [HOLD] * 3 + [NOTHING] * 6 + [HOLD] * 9, stride=3)
    )
    assert [[d["observed"] for d in frame["detections"]] for frame in file["frames"]] == [[]] * 15 + [
        [n % 3 == 0] * 2 for n in range(6)
    ]


def test_the_threshold_is_the_files_own_unless_given(hoi, tmp_path):
    text = demo_file([HOLD] * 3, score_thr=0.7)
    assert len(smoothed(hoi, tmp_path, text)["frames"][2]["detections"]) == 1
    assert len(smoothed(hoi, tmp_path, text, "--score-threshold", 0)["frames"][2]["detections"]) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not whole JSON"),
        (demo_file([HOLD])[:-9], "not whole JSON"),
        ("[]", "no prediction file"),
        ('{"type": "image", "images": []}', "stills"),
        (demo_file([HOLD], fps=0), "no fps"),
        (demo_file([HOLD], format_version=2), "newer"),
        (demo_file([HOLD], class_names=["person"]), "person"),
        (demo_file([HOLD, HOLD | {"detections": [HAND]}]), "frames[1]: hf links 0 to 1"),
        (demo_file([HOLD | {"detections": [CUP, HAND]}]), "cannot link"),
        (demo_file([NOTHING | {"detections": [HAND | {"box": [100, 200, 50, 50]}]}]), "x1, y1, x2, y2"),
        (demo_file([NOTHING | {"detections": [HAND | {"score": float("nan")}]}]), "detections.0.score"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_and_nothing_is_written(hoi, tmp_path, text, cause):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.json").write_text(demo_file([HOLD]))
    (tmp_path / "in" / "b.JSON").write_text(text)
    result = hoi("smooth", "in", "--out", "out")
    assert result.returncode == 1
    assert result.stderr.startswith("hoi: error: in/b.JSON: ")
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("out", ["in.json", "."])
def test_it_never_writes_over_its_input(hoi, tmp_path, out):
    (tmp_path / "in.json").write_text(demo_file([HOLD]))
    assert "would be overwritten" in hoi("smooth", "in.json", "--out", out).stderr


@pytest.fixture(scope="module")
def golden():
    folder = shared_file("benchmarks/golden/video_768")
    truth, found = (
        json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))
        for name in ("ground_truth", "detections")
    )
    rows = [[[] for _ in range(clip["n_frames"])] for clip in truth]
    for detection in found:
        rows[detection["video"]][detection["frame"]].append([*detection["box"], detection["score"]])
    tubes = [[Tube(tube["first_frame"], np.array(tube["boxes"])) for tube in clip["tubes"]] for clip in truth]
    clips = [
        Clip(t, [np.reshape(frame, (-1, 5)) for frame in frames])
        for t, frames in zip(tubes, rows, strict=True)
    ]
    return clips, json.loads((folder / "expected.json").read_text())


def test_video_metrics_match_the_reference_evaluator(golden):
    clips, expected = golden
    assert video_ap(clips) == pytest.approx(expected["video_ap"]["0.5"], abs=1e-6)
    for threshold, values in expected["derived_ltc"].items():
        assert ltc(clips, float(threshold)) == pytest.approx(values["over_clip_frames"], abs=1e-6)


def test_smoothing_doubles_video_ap_and_keeps_frame_ap(hoi, tmp_path, golden):
    raw, _ = golden
    (tmp_path / "raw").mkdir()
    for number, clip in enumerate(raw):
        records = [
            NOTHING | {"detections": [CUP | {"box": row[:4], "score": row[4]} for row in rows.tolist()]}
            for rows in clip.frames
        ]
        (tmp_path / "raw" / f"{number:03}.json").write_text(demo_file(records))
    assert hoi("smooth", "raw", "--out", "smooth", "--score-threshold", 0.05).returncode == 0
    steady = []
    for clip, file in zip(raw, sorted((tmp_path / "smooth").iterdir()), strict=True):
        frames = json.loads(file.read_text())["frames"]
        rows = [
            np.reshape([[*d["box"], d["score"]] for d in frame["detections"]], (-1, 5)) for frame in frames
        ]
        steady.append(Clip(clip.truth, rows))
    before, after = ([metric(clips) for metric in (video_ap, frame_ap, ltc)] for clips in (raw, steady))
    print("Video-AP, Frame-AP and LTC:", before, "become", after)
    assert after[0] >= 2 * before[0]
    assert after[1] >= before[1]
    assert after[2] > before[2]
