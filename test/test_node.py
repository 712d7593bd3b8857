"""The installed node, in a process of its own, driven over real DDS."""

import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

rclpy = pytest.importorskip(
    "rclpy", reason="no ROS 2 is sourced, and its wheels exist only for Linux on x86_64"
)

from hoi_perception.msg import Entity, HandObjectGraph, Link
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from hoi_perception.media.image_messages import decode_image
from hoi_perception.media.video import Video
from hoi_perception.ros.messages import from_time, image_message, to_time
from hoi_perception.ros.playback import node_executable

ROOT = Path(__file__).parents[1]
NAMES = (f"/test_{os.getpid()}_{n}" for n in count())
START = 1_700_000_000_123_456_789


class Rig:
    """A camera and a planner, around one node process."""

    def __init__(self, log):
        self.namespace, self.log, self.graphs = next(NAMES), log, []
        self.node = rclpy.create_node("rig", namespace=self.namespace)
        self.node.create_subscription(HandObjectGraph, "hoi_perception/graph", self.graphs.append, 100)

    def start(self, *arguments):
        self.run(node_executable(), "--ros-args", "-r", f"__ns:={self.namespace}", *arguments)

    def run(self, *command):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def until(self, done, each_round=lambda: None):
        deadline = time.monotonic() + 90
        while not done():
            assert time.monotonic() < deadline, self.log.read_text()
            assert self.process.poll() is None, self.log.read_text()
            each_round()
            rclpy.spin_once(self.node, timeout_sec=0.1)

    def camera(self, qos=10, topic="image"):
        self.images = self.node.create_publisher(Image, topic, qos)
        self.until(
            lambda: (
                self.images.get_subscription_count()
                and self.node.count_publishers(f"{self.namespace}/hoi_perception/graph")
            )
        )

    def send(self, rgb, stamp):
        self.images.publish(image_message(rgb, Header(stamp=to_time(stamp), frame_id="wrist_camera")))

    def answer(self, rgb, stamp):
        """Repeats the frame until its graph comes, as discovery may still be under way."""
        self.graphs.clear()
        self.until(
            lambda: self.graphs and from_time(self.graphs[-1].header.stamp) == stamp,
            lambda: self.send(rgb, stamp),
        )
        return self.graphs[-1]

    def call(self, service, name, **fields):
        client = self.node.create_client(service, f"hoi_perception/{name}")
        self.until(client.service_is_ready)
        future = client.call_async(service.Request(**fields))
        self.until(future.done)
        return future.result()

    def change(self, transition):
        number = getattr(Transition, f"TRANSITION_{transition.upper()}")
        return self.call(ChangeState, "change_state", transition=Transition(id=number)).success

    def set(self, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, "set_parameters", parameters=[parameter]).results[0]


@pytest.fixture
def rig(tmp_path):
    rclpy.init()
    rig = Rig(tmp_path / "node.log")
    yield rig
    if rig.process.poll() is None:
        os.killpg(rig.process.pid, signal.SIGKILL)
    rig.process.wait()
    rig.node.destroy_node()
    rclpy.shutdown()


def test_frames_in_graphs_out(rig, cup_frames):
    rig.start("--params-file", ROOT / "config" / "perception.yaml")
    rig.camera()
    pairs = set()
    for frame in cup_frames[:6]:
        graph = rig.answer(frame.rgb, START + frame.stamp)
        assert (graph.header.frame_id, graph.image_width, graph.image_height) == ("wrist_camera", 640, 480)
        assert (graph.model, graph.epoch, graph.depth_status) == ("lite", 0, HandObjectGraph.DEPTH_OFF)
        (hand,), (cup,), (link,) = graph.hands, graph.objects, graph.links
        assert (hand.role, cup.role, link.kind) == (
            Entity.ROLE_HAND,
            Entity.ROLE_FIRST_OBJECT,
            Link.HAND_OBJECT,
        )
        assert (link.source_id, link.target_id) == (hand.id, cup.id)
        assert from_time(link.since) == from_time(cup.first_seen) == START
        assert cup.box.x_min < 360 < cup.box.x_max < 450
        assert not cup.has_3d
        assert all(
            map(math.isnan, (cup.position.z, cup.velocity.x, cup.box_3d.size.x, *cup.position_covariance))
        )
        pairs.add((hand.id, cup.id))
    assert len(pairs) == 1

    pictures = []
    rig.node.create_subscription(Image, "hoi_perception/debug_image", pictures.append, 1)
    rig.until(lambda: pictures, lambda: rig.send(frame.rgb, START + frame.stamp))
    assert pictures[0].header == graph.header
    assert 0 < (decode_image(pictures[0]) != frame.rgb).mean() < 0.1

    empty = rig.answer(frame.rgb[:100, :200], START + 10**9)
    assert (empty.epoch, empty.hands, empty.objects, empty.links) == (1, [], [], [])


def test_a_burst_is_skipped_to_its_newest_frame(rig, cup_frames):
    rig.start("-p", "device:=cpu", "-p", "long_side:=896")
    rig.camera()
    small = cup_frames[0].rgb[::4, ::4]
    rig.answer(small, START)
    for number in range(1, 41):
        rig.send(small, START + number)
    rig.until(lambda: from_time(rig.graphs[-1].header.stamp) == START + 40)
    assert sum(from_time(graph.header.stamp) > START for graph in rig.graphs) <= 5


def test_a_best_effort_camera_and_an_unusable_frame(rig, cup_frames):
    rig.start()
    rig.camera(qos_profile_sensor_data)
    depth = Image(height=1, width=1, step=4, encoding="32FC1", data=[0] * 4)
    rig.until(lambda: "32FC1" in rig.log.read_text(), lambda: rig.images.publish(depth))
    rig.images.publish(depth)
    assert rig.answer(cup_frames[0].rgb[::4, ::4], START).image_width == 160
    assert rig.log.read_text().count("32FC1") == 1
    assert "hoi download official" in rig.log.read_text()


def test_lifecycle(rig, cup_frames, checkpoint):
    rig.start("-p", "autostart:=false", "-p", "model:=nothing.pth", "-p", "long_side:=224")
    assert not rig.change("configure")
    for model in ("lite", str(checkpoint)):
        assert rig.set("model", model).successful
        assert rig.change("configure")
        assert "clean the node up" in rig.set("model", "official").reason
        for epoch in (0, 1):
            assert rig.change("activate")
            rig.camera()
            graph = rig.answer(cup_frames[0].rgb, START + epoch)
            assert (graph.model, graph.epoch) == (Path(model).name, epoch)
            assert rig.change("deactivate")
            rig.until(lambda: not rig.images.get_subscription_count())
        assert rig.change("cleanup")
    assert rig.change("unconfigured_shutdown")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_quietly_in_the_middle_of_a_frame(rig, cup_frames, stop):
    rig.start("-p", "model:=lite")
    rig.camera()
    rig.answer(cup_frames[0].rgb, START)
    rig.send(cup_frames[1].rgb, START + 1)
    rig.process.send_signal(stop)
    assert rig.process.wait(30) == 0
    assert not re.search("Traceback|ERROR", rig.log.read_text())


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("device:=cuda", "CUDA"), ("model:=nothing.pth", "nothing.pth"), ("long_side:=wide", "long_side")],
)
def test_a_bad_setting_ends_it_with_one_line(rig, monkeypatch, setting, cause):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    rig.start("-p", setting)
    assert rig.process.wait(90) == 1
    (line,) = (
        line for line in rig.log.read_text().splitlines() if not re.search("localhost|NVIDIA", line, re.I)
    )
    assert cause in line


def test_the_example_subscriber(rig, cup_frames):
    rig.start("-p", "model:=lite")
    rig.camera()
    command = [
        sys.executable,
        ROOT / "examples" / "print_holds.py",
        "--ros-args",
        "-r",
        f"__ns:={rig.namespace}",
    ]
    printed = rig.log.with_name("example.log")
    with printed.open("w") as out, subprocess.Popen(command, stdout=out) as example:
        try:
            rig.until(printed.read_text, lambda: rig.answer(cup_frames[0].rgb, START))
        finally:
            example.terminate()
    assert re.match(r"hand \d holds object \d at pixel", printed.read_text())


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command, which has no wheel")
def test_the_launch_file(rig, cup_frames):
    arguments = f"namespace:={rig.namespace}", "image:=raw", "model:=lite", "score_threshold:=1"
    rig.run("ros2", "launch", "hoi_perception", "perception.launch.py", *arguments)
    rig.camera(topic="raw")
    graph = rig.answer(cup_frames[0].rgb, START)
    assert (graph.model, graph.hands) == ("lite", [])


def test_the_demo_shows_one_hand_holding_one_object(hoi, tmp_path):
    result = hoi("demo")
    assert result.returncode == 0, result.stderr
    assert "without the node" not in result.stdout
    lines = re.findall(r"\d s  (.*)", result.stdout)
    usual = max(lines, key=lines.count)
    assert re.fullmatch(r"hand \d+ holds object \d+", usual)
    assert lines.count(usual) >= 0.9 * len(lines)
    assert len(list(Video(tmp_path / "demo.mp4"))) == len(lines)
