from itertools import count

from rig import START, STEP


def test_the_node_publishes_while_it_exports_and_starts_on_what_was_prepared(
    rig, hoi, cup_frames, monkeypatch
):
    monkeypatch.setenv("HOI_CACHE", str(rig.folder / "cache"))
    prepared = hoi(
        "prepare", "--model=lite", "--device=cpu", "--backend=onnx", "--precision=fp32", "--long-side=224"
    )
    assert "lite at 640x480 runs with onnx in fp32: CPUExecutionProvider" in prepared.stdout, prepared.stderr
    rig.start("model:=lite", "device:=cpu", "backend:=onnx", "precision:=fp32", "long_side:=224")
    rig.camera()
    stamps = count(START, STEP)

    def graphs_until(rgb, words):
        graphs = []
        rig.until(
            lambda: words in rig.read_log(),
            lambda: (graphs.append(rig.answer(rgb, next(stamps))), rig.spin(0.1)),
        )
        assert all(graph.hands for graph in graphs)
        return len(graphs)

    graphs_until(cup_frames[0].rgb, "Running 224x168 inputs with onnx")
    assert "Looking for" not in rig.read_log()
    graphs_until(cup_frames[0].rgb[:400], "Looking for")
    assert graphs_until(cup_frames[0].rgb[:400], "Running 224x140 inputs with onnx") > 5
    _, values = rig.status()
    assert (values["backend"], values["provider"], values["failed_frames"]) == (
        "onnx",
        "CPUExecutionProvider",
        "0",
    )
