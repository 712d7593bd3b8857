"""Made-up HICO-DET files, small random models, and a stand-in for Openverse."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import pytest
from parity_cases import shared_file

from hoi_evaluation.hico.classes import HICO_DET
from hoi_evaluation.hico.files import read_hico
from hoi_evaluation.hico.instances import write_instances
from hoi_evaluation.hico.labels import HicoImage, HicoLabels
from hoi_evaluation.readers import Source
from hoi_perception.cli import make_app
from hoi_perception.media.images import write_image

RIDE, HOLD, CUP = (
    HICO_DET.numbers[pair] for pair in (("ride", "bicycle"), ("hold", "bicycle"), ("hold", "cup"))
)
HUMAN, THING = (10, 5, 40, 45), (20, 20, 60, 47)
WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    ".",
    "a",
    "person",
    "bicycle",
    "cup",
    "riding",
    "holding",
]


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, so that PyTorch is imported once, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    app = make_app()

    def run(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return run


def sample(name):
    return shared_file(f"benchmarks/samples/hico_det/{name}")


def read(*paths):
    return read_hico([Source(path) for path in paths])


def pairs_by_name(labels):
    return {image.name: sorted(image.boxed_pairs()) for image in labels.images}


def picture(seed):
    """Blurred blocks of colour, which no two seeds share."""
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return cv2.resize(blocks, (64, 48), interpolation=cv2.INTER_CUBIC)


def write_set(folder, side, classes):
    """One image for each list of classes, in the layout of the dataset's archive."""
    (pictures := folder / "images" / f"{side}2015").mkdir(parents=True)
    images = [HicoImage(f"HICO_{side}2015_{n:08}.jpg", side, (64, 48)) for n in range(len(classes))]
    for number, (image, own) in enumerate(zip(images, classes, strict=True)):
        write_image(pictures / image.name, picture([number, len(side)]))
        for hoi in own:
            image.add(hoi, HUMAN, THING, HICO_DET)
    write_instances(
        path := folder / f"instances_{side}2015.json", HicoLabels("instances", HICO_DET, images), side
    )
    return path


def save_predictions(path, found, **more):
    boxes = {"box_h": found.boxes[:, :4], "box_o": found.boxes[:, 4:]}
    np.savez(path, **{"image_index": found.image, "hoi": found.hoi, "score": found.score} | boxes | more)
    return path


def save_model(folder, kind):
    """A few thousand random weights in a real architecture, saved as a download would be."""
    import torch
    import transformers as t

    torch.manual_seed(0)
    small = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    seeing, size = small | {"image_size": 32, "patch_size": 8}, {"shortest_edge": 32}
    crop, tokenizer = {"height": 32, "width": 32}, t.BertTokenizer({word: n for n, word in enumerate(WORDS)})
    finding = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    if kind == "dinov2":
        parts = t.Dinov2Model(t.Dinov2Config(**seeing)), t.BitImageProcessor(size=size, crop_size=crop)
    elif kind == "vit":
        parts = t.ViTForImageClassification(t.ViTConfig(**seeing)), t.ViTImageProcessor(size=crop)
    elif kind == "clip":
        text = small | {"vocab_size": len(WORDS), "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
        model = t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=seeing, projection_dim=16))
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
        parts = model, t.CLIPImageProcessor(size=size, crop_size=crop), tokenizer
    elif kind == "detr":
        backbone = t.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
        config = t.DetrConfig(
            backbone_config=backbone, num_queries=4, id2label={0: "Person", 1: "bicycle"}, **finding
        )
        parts = t.DetrForObjectDetection(config), t.DetrImageProcessor(size=size | {"longest_edge": 64})
    else:
        backbone = t.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], out_indices=[1, 2])
        config = t.GroundingDinoConfig(
            backbone_config=backbone, text_config=small, num_queries=3, num_feature_levels=2, **finding
        )
        images = t.GroundingDinoImageProcessor(size=size | {"longest_edge": 64})
        parts = t.GroundingDinoForObjectDetection(config), t.GroundingDinoProcessor(images, tokenizer)
    for part in parts:
        part.save_pretrained(folder / kind)
    return folder / kind


class Openverse(ThreadingHTTPServer):
    """Its search, paging, limits and errors, as its documentation and source give them.

    `library` has each search's pictures as bytes, or None for a dead link. `faults` are the next replies'
    statuses and Retry-After headers. At most `burst` searches are answered in a second.
    """

    def __init__(self, library, burst=100):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.library, self.burst, self.faults, self.log, self.times = library, burst, [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def search(self, query):
        self.times = [each for each in self.times if each > time.monotonic() - 1]
        if self.faults or len(self.times) >= self.burst:
            status, wait = self.faults.pop(0) if self.faults else (429, 1)
            return status, {"detail": f"Request was throttled. Expected available in {wait} seconds."}, wait
        self.times.append(time.monotonic())
        page, size = int(query.get("page", 1)), int(query.get("page_size", 20))
        if size > 20 or page * size > 240:
            return 401, {"detail": "pagination depth may not exceed 240 for anonymous requests"}, None
        if unknown := set(query["license"].split(",")) - {"by", "by-sa", "by-nc", "cc0", "pdm"}:
            return 400, {"detail": {"license": [f"License '{min(unknown)}' does not exist."]}}, None
        words = query["q"].replace(" ", "-")
        results = [
            {
                "id": f"{words}-{number}",
                "title": f"Picture {number}",
                "creator": None if number % 2 else "Stand-in",
                "url": f"{self.url}/files/{words}/{number}",
                "foreign_landing_url": f"{self.url}/about/{number}",
                "license": "by",
                "license_version": "2.0",
                "license_url": "https://creativecommons.org/licenses/by/2.0/",
                "attribution": f"Picture {number} is licensed under CC BY 2.0.",
                "tags": [],
            }
            for number in range(min(len(self.library.get(query["q"], ())), 240))
        ]
        counts = {"result_count": len(results), "page_count": -(-len(results) // size), "page_size": size}
        return 200, counts | {"page": page, "results": results[(page - 1) * size : page * size]}, None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        if address.path == "/v1/images/":
            return self.reply(*self.server.search(dict(parse_qsl(address.query))))
        _, _, words, number = address.path.split("/")
        content = self.server.library[words.replace("-", " ")][int(number)]
        self.reply(200 if content else 404, content or b"gone", None)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        wanted = {"client_id": "id", "client_secret": "secret", "grant_type": "client_credentials"}
        if self.path == "/v1/auth_tokens/token/" and form == wanted:
            return self.reply(
                200, {"access_token": "token", "token_type": "Bearer", "expires_in": 36000}, None
            )
        self.reply(401, {"error": "invalid_client"}, None)

    def reply(self, status, content, wait):
        self.server.log.append((urlsplit(self.path).path, status, self.headers["Authorization"]))
        self.send_response(status)
        if wait is not None:
            self.send_header("Retry-After", str(wait))
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass
