from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hoi_perception.errors import HoiError
from hoi_perception.graph import SECOND
from hoi_perception.media.image_messages import ENCODINGS, decode_image
from hoi_perception.media.images import read_image
from hoi_perception.media.video import Video, video_writer


def message(pixels, encoding, padding=0):
    rows = np.pad(
        pixels.reshape(len(pixels), -1).astype(np.uint8), ((0, 0), (0, padding)), constant_values=77
    )
    return SimpleNamespace(
        height=len(pixels), width=pixels.shape[1], encoding=encoding, step=rows.shape[1], data=rows.tobytes()
    )


@given(
    st.integers(1, 9), st.integers(1, 9), st.integers(0, 7), st.sampled_from(["rgb", "bgr", "rgba", "bgra"])
)
def test_colour_messages_decode_exactly_whatever_their_row_padding(height, width, padding, order):
    rgba = np.random.default_rng(height * width).integers(0, 256, (height, width, 4))
    pixels = rgba[..., ["rgba".index(channel) for channel in order]]
    assert (decode_image(message(pixels, f"{order}8", padding)) == rgba[..., :3]).all()


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    colour = {"r": 200, "g": 100, "b": 20}
    mosaic = np.tile(np.reshape([colour[c] for c in pattern], (2, 2)), (4, 4))
    assert (decode_image(message(mosaic, f"bayer_{pattern}8", 3)) == (200, 100, 20)).all()


@pytest.mark.parametrize(
    ("encoding", "red"), [("yuv422", [90, 81, 240, 81]), ("yuv422_yuy2", [81, 90, 81, 240])]
)
def test_both_yuv_orders(encoding, red):
    pixels = np.tile(red, 8).reshape(4, 4, 2)
    assert np.abs(decode_image(message(pixels, encoding, 2)) - np.array([255, 0, 0])).max() <= 2


@given(
    st.sampled_from([*ENCODINGS, "32FC1", ""]),
    *[st.integers(0, 6)] * 2,
    st.integers(0, 24),
    st.binary(max_size=150),
)
def test_any_message_gives_a_picture_or_a_reason(encoding, height, width, step, data):
    try:
        outcome = decode_image(
            SimpleNamespace(height=height, width=width, encoding=encoding, step=step, data=data)
        )
    except HoiError as error:
        outcome = str(error)
    assert encoding in outcome if isinstance(outcome, str) else outcome.shape == (height, width, 3)


def test_photos_are_turned_upright_and_reduced_to_8_bit_rgb(tmp_path):
    stored = np.zeros((20, 40, 3), np.uint8)
    stored[:, :20, 0] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise, which brings the red left half to the top
    Image.fromarray(stored).save(tmp_path / "phone.jpg", exif=exif)
    upright = read_image(tmp_path / "phone.jpg")
    assert upright.shape == (40, 20, 3)
    assert upright[5, 10, 0] > 240 > 15 > upright[35, 10, 0]

    cv2.imwrite(str(tmp_path / "deep.png"), np.full((4, 4, 4), (0, 257 * 100, 65535, 65535), np.uint16))
    assert (read_image(tmp_path / "deep.png") == (255, 100, 0)).all()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov"])
def test_uneven_times_and_odd_sizes_survive_a_video(tmp_path, suffix):
    times = [0, 0.04, 0.3, 0.33, 1.5]
    with video_writer(tmp_path / f"a:b{suffix}", 30) as write:
        for index, time in enumerate(times):
            write(np.full((33, 47, 3), 50 * index, np.uint8), round((1e3 + time) * SECOND))
    frames = list(Video(tmp_path / f"a:b{suffix}"))
    assert [frame.stamp / SECOND for frame in frames] == pytest.approx(times, abs=1e-3)
    assert [frame.rgb.mean() for frame in frames] == pytest.approx([0, 50, 100, 150, 200], abs=3)


def test_a_frame_stamped_out_of_order_does_not_turn_time_back(tmp_path):
    with av.open(str(tmp_path / "slip.mkv"), "w") as container:
        stream = container.add_stream("libx264", 10, {"bf": "0"}, width=32, height=32)
        frames = [
            av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24") for _ in range(4)
        ]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        for packet, pts in zip(packets, [2, 3, 5, 4], strict=True):
            packet.pts = pts
        container.mux(packets)
    stamps = [frame.stamp / SECOND for frame in Video(tmp_path / "slip.mkv")]
    assert stamps == pytest.approx([0, 0.1, 0.3, 0.4])


def test_a_phones_video_is_turned_upright(tmp_path):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:, :32] = 255
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, width=64, height=32)
        stream.set_display_rotation(-90)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, format="rgb24")), *stream.encode()])
    (frame,) = Video(tmp_path / "phone.mp4")
    _, reference = cv2.VideoCapture(str(tmp_path / "phone.mp4")).read()
    assert frame.rgb.shape == reference.shape == (64, 32, 3)
    assert np.abs(frame.rgb.astype(int) - reference).mean() < 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_cut_off_video_is_not_taken_for_the_whole(tmp_path, suffix):
    path, random = tmp_path / f"cut{suffix}", np.random.default_rng(0)
    with video_writer(path, 10) as write:
        for index in range(40):
            write(random.integers(0, 256, (64, 64, 3), np.uint8), index * SECOND // 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(HoiError, match=r"cut off|not a readable"):
        list(Video(path))
