import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Callback
from parity_cases import shared_file

from hoi_perception.detection import Detector
from hoi_perception.detection.catalogue import LITE_PATH
from hoi_perception.detection.weights import read_weights
from hoi_perception.errors import HoiError
from hoi_perception.graph import Entity, Graph, Link, LinkKind, Role
from hoi_perception.media.images import read_image, write_image
from hoi_perception.model import Dinov2Shape, Predictions
from hoi_perception.model.dinov2 import Dinov2
from hoi_training.augmentation import augment, view_graph
from hoi_training.losses import all_losses, detection_losses
from hoi_training.matching import match_queries
from hoi_training.pretrained import load_dinov2
from hoi_training.recipe import Augmentation, Data, Recipe, read_recipe
from hoi_training.run import start_network, train
from hoi_training.scoring import score
from hoi_training.splits import load_splits
from hoi_training.targets import make_target

LITE_RECIPE = Path(__file__).parents[1] / "training" / "recipes" / "lite.yaml"


@pytest.fixture(scope="module")
def toy_data(tmp_path_factory):
    """Red squares are hands. Each holds the green square beside it."""
    folder, random = tmp_path_factory.mktemp("toy"), np.random.default_rng(0)
    images, annotations = [], []
    for n in range(60):
        rgb, (x, y) = np.full((112, 112, 3), 110, np.uint8), random.integers(4, 40, 2).tolist()
        for role, colour in enumerate([(250, 30, 30), (30, 250, 30)][: n % 6 and 2]):
            box = [x + 34 * role, y, 34, 34]
            cv2.rectangle(rgb, box, colour, cv2.FILLED)
            link = {"interacts_with": [2 * n + 1] * (role == 0)}
            annotations.append({"id": 2 * n + role, "image_id": n, "category_id": role, "bbox": box, **link})
        write_image(folder / f"{n}.png", rgb)
        images.append(
            {"id": n, "file_name": f"{n}.png", "width": 112, "height": 112, "group": f"scene{n // 2}"}
        )
    categories = [{"id": role.value, "name": role.label} for role in Role]
    (folder / "toy.json").write_text(
        json.dumps({"categories": categories, "images": images, "annotations": annotations})
    )
    return folder


def toy_recipe(steps):
    lite = yaml.safe_load(LITE_RECIPE.read_text())
    backbone = {"kind": "dinov2", "width": 32, "heads": 2, "position_grid": 8, "taps": [1]}
    sizes = {
        "width": 32,
        "heads": 2,
        "feedforward": 64,
        "decoder_layers": 2,
        "queries": 10,
        "link_width": 128,
    }
    return {
        "architecture": lite["architecture"] | sizes | {"backbone": backbone},
        "long_side": 112,
        "data": {"sources": [{"annotations": "toy.json"}], "validation_share": 0.15, "test_share": 0.15},
        "augmentation": {"crops": [[112, 112]], "zoom": [0.9, 1.1], "colour": 0.05, "tilt_degrees": 0},
        "losses": lite["losses"],
        "schedule": {
            "steps": steps,
            "batch_size": 6,
            "backbone_rate": 1e-3,
            "rate": 4e-3,
            "warmup_steps": 5,
            "checkpoint_every": 3,
            "validate_every": 4,
            "precision": "fp32",
        },
    }


def test_the_command_learns_boxes_and_links_and_writes_usable_weights(hoi, toy_data, tmp_path):
    recipe = toy_recipe(200)
    recipe["schedule"] |= {"checkpoint_every": 100, "validate_every": 100}
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(recipe))
    result = hoi("train", "toy.yaml", "--data", toy_data)
    assert result.returncode == 0, result.stderr
    scores = json.loads((tmp_path / "runs/toy/scores.json").read_text())["test"]["scores"]
    assert min(scores["ap50/hand"], scores["ap50/firstobject"], scores["link_f1/hand_object"]) > 0.8
    assert (
        len(
            Detector.load(tmp_path / "runs/toy/weights.safetensors")
            .detect(read_image(toy_data / "1.png"))
            .links
        )
        == 1
    )


def test_a_resumed_run_ends_like_an_unbroken_one(toy_data, tmp_path):
    class PowerCut(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 5:
                raise ConnectionError

    class FirstStep(Callback):
        def on_train_start(self, trainer, _):
            self.step = trainer.global_step

    recipe, first = Recipe.model_validate(toy_recipe(8)), FirstStep()
    train(recipe, toy_data, tmp_path / "whole", "cpu")
    with pytest.raises(ConnectionError):
        train(recipe, toy_data, tmp_path / "broken", "cpu", callbacks=[PowerCut()])
    with pytest.raises(HoiError, match="another recipe"):
        train(Recipe.model_validate(toy_recipe(9)), toy_data, tmp_path / "broken", "cpu")
    train(recipe, toy_data, tmp_path / "broken", "cpu", callbacks=[first])
    assert first.step == 3
    torch.testing.assert_close(
        *(torch.load(tmp_path / run / "last.ckpt")["state_dict"] for run in ("whole", "broken"))
    )


def test_a_batch_with_no_boxes_still_reaches_every_weight():
    recipe = Recipe.model_validate(toy_recipe(1))
    network = start_network(recipe)
    plan = network.plan([(112, 112)], (112, 112))
    outputs = network(torch.randn(2, 3, 112, 112), plan, every_layer=True)
    targets = [make_target(Graph(112, 112), set(Role))] * 2
    losses = all_losses(
        outputs, plan.layout.anchors, targets, network.query_head.interaction_head, recipe.losses
    )
    sum(losses.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_an_unlabelled_role_is_not_taught_as_background():
    logits = torch.zeros(1, 2, 3, requires_grad=True)
    found = Predictions(logits, torch.tensor([[[0.25, 0.25, 0.5, 0.5], [0.8, 0.8, 0.1, 0.1]]]), None)
    target = make_target(Graph(100, 100, (Entity(Role.HAND, (0, 0, 50, 50)),)), {Role.HAND})
    detection_losses(found, [target], [match_queries(logits[0], found.boxes[0], target, 1)])[0].backward()
    assert logits.grad[0].sign().tolist() == [[-1, 1, 1], [1, 0, 0]]


def test_cropping_keeps_links_on_their_boxes_and_frees_objects_whose_hand_is_gone():
    places = [
        (Role.HAND, 0),
        (Role.FIRST_OBJECT, 110),
        (Role.SECOND_OBJECT, 130),
        (Role.FIRST_OBJECT, 150),
        (Role.HAND, 170),
    ]
    links = (
        Link(0, 1, LinkKind.HAND_OBJECT),
        Link(1, 2, LinkKind.TOOL_TARGET),
        Link(4, 3, LinkKind.HAND_OBJECT),
    )
    truth = Graph(200, 100, tuple(Entity(role, (x, 0, x + 20, 20)) for role, x in places), links)
    seen = view_graph(truth, np.array([[1.0, 0, -100], [0, 1, 0]]), (100, 100))
    assert [entity.box[0] for entity in seen.entities] == [50, 70]
    assert seen.links == (Link(1, 0, LinkKind.HAND_OBJECT),)


@given(st.integers(0, 10**6))
def test_boxes_follow_their_pixels(seed):
    rgb = np.zeros((120, 160, 3), np.uint8)
    rgb[50:70, 60:100, 0] = 255
    truth = Graph(160, 120, (Entity(Role.HAND, (60, 50, 100, 70)),))
    settings = Augmentation(colour=0, tilt_degrees=0, quarter_turn_chance=0.5)
    view, seen = augment(rgb, truth, (112, 140), 160, settings, np.random.default_rng(seed))
    x, y, width, height = cv2.boundingRect((view[..., 0].astype(int) - view[..., 1] > 127).astype(np.uint8))
    assert np.abs(seen.boxes() - (x, y, x + width, y + height)).max(initial=0) <= 1


@given(st.floats(0, 0.4), st.floats(0, 0.4))
def test_no_group_straddles_a_split(toy_data, validation, test):
    data = Data(
        sources=[{"annotations": "toy.json"}],
        exclude_groups=["scene3"],
        validation_share=validation,
        test_share=test,
    )
    parts = vars(load_splits(data, toy_data)).values()
    groups = [group for images in parts for group in {image.group for image in images}]
    assert sorted(groups) == sorted(f"scene{n}" for n in range(30) if n != 3)
    assert sum(map(len, parts)) == 58


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not a usable recipe"), ("a: [", "not valid YAML"), (LITE_RECIPE.read_text() + "sede: 1", "sede")],
    ids=["empty", "cut off", "misspelt"],
)
def test_a_bad_recipe_is_explained(tmp_path, text, cause):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(HoiError, match=cause):
        read_recipe(tmp_path / "recipe.yaml")


@torch.no_grad()
def test_the_backbone_computes_what_transformers_does(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    reference = Dinov2Model(
        Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=70)
    ).eval()
    for parameter in reference.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    reference.save_pretrained(tmp_path)
    ours = Dinov2(Dinov2Shape(width=32, heads=2, position_grid=5, taps=(2,)))
    load_dinov2(ours, str(tmp_path))
    images = torch.randn(2, 3, 56, 98)
    tokens = ours(images, *ours.constants((4, 7))).flatten(2).mT
    expected = reference(images).last_hidden_state[:, 1:]
    torch.testing.assert_close(
        tokens * reference.layernorm.weight + reference.layernorm.bias, expected, atol=1e-4, rtol=0
    )


def test_the_bundled_weights_come_from_the_bundled_recipe():
    assert Recipe.model_validate(read_weights(LITE_PATH).meta["recipe"]) == read_recipe(LITE_RECIPE)


def test_lite_meets_its_targets_on_groups_that_it_never_saw():
    folder = shared_file("data")
    splits = load_splits(read_recipe(LITE_RECIPE).data, folder)
    clips = {
        f"something_else/{clip.stem.split('_')[-1]}" for clip in folder.glob("clips/something_else_*.mp4")
    }
    trained = {image.group for image in splits.train}
    assert not trained & (clips | {image.group for image in splits.test + splits.validation})
    assert not any(group.startswith("clip_frames") for group in trained)
    scores = score(read_weights(LITE_PATH), splits.test, torch.device("cpu"))
    assert scores["ap50/hand"] >= 0.85
    assert scores["ap50/firstobject"] >= 0.50
    assert scores["link_f1/hand_object"] >= 0.45
