"""A whole training run: from a recipe to a calibrated, scored weights file."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger

from hoi_evaluation.labels import LabelledImage
from hoi_perception.detection.allocator import keep_freed_memory
from hoi_perception.detection.hardware import choose_device, has_fast_bf16
from hoi_perception.detection.preprocess import OFFICIAL_PADDING
from hoi_perception.detection.weights import Tuning, Weights, read_weights, write_weights
from hoi_perception.errors import HoiError
from hoi_perception.files import atomic_path, writable_folder
from hoi_perception.model import HoiDetr
from hoi_perception.model.dinov2 import Dinov2

from .pretrained import load_dinov2
from .recipe import Recipe
from .scoring import calibrate, score
from .splits import load_splits
from .task import Task

logger = logging.getLogger(__name__)

CHECKPOINT, WEIGHTS, SCORES = "last.ckpt", "weights.safetensors", "scores.json"


class Validation(Callback):
    """Scores the current weights every so many steps."""

    def __init__(self, weights: Weights, images: Sequence[LabelledImage], every: int) -> None:
        self.weights, self.images, self.every = weights, images, every

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        if self.images and step % self.every == 0 and step < trainer.max_steps:
            current = replace(self.weights, tensors=pl_module.get_submodule("network").state_dict())
            scores = score(current, self.images, pl_module.device)
            logger.info("Step %d: %s", step, describe(scores))
            for log in trainer.loggers:
                log.log_metrics(scores, step)


def describe(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {100 * value:.1f}" for name, value in scores.items())


def start_network(recipe: Recipe) -> HoiDetr:
    network = HoiDetr(recipe.architecture)
    multiple = Dinov2.patch if isinstance(network.backbone, Dinov2) else OFFICIAL_PADDING
    if any(side % multiple for crop in recipe.augmentation.crops for side in crop):
        raise HoiError(f"with this backbone, the sides of augmentation.crops must be multiples of {multiple}")
    network.query_head.start_untrained()
    if recipe.pretrained_backbone:
        if not isinstance(network.backbone, Dinov2):
            raise HoiError("pretrained_backbone needs an architecture with a dinov2 backbone")
        load_dinov2(network.backbone, recipe.pretrained_backbone)
    return network


def train(
    recipe: Recipe,
    data: Path,
    out: Path,
    device_name: str = "auto",
    workers: int = 0,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Train into the folder `out`, resuming a run that it holds. Gives what `scores.json` gets."""
    device, schedule = choose_device(device_name), recipe.schedule
    writable_folder(out / CHECKPOINT)
    resume = out / CHECKPOINT if (out / CHECKPOINT).is_file() else None
    if not resume and (out / WEIGHTS).exists():
        raise HoiError(f"{out}: holds the weights of an earlier run; choose another --out")
    splits = load_splits(recipe.data, data)
    keep_freed_memory()
    seed_everything(recipe.seed, verbose=False)
    network = start_network(recipe)
    bf16 = schedule.precision == "bf16" or (schedule.precision == "auto" and has_fast_bf16(device))
    tuning = Tuning(long_side=recipe.long_side, trained_in_bf16=bf16)
    weights = Weights({}, recipe.architecture, tuning, {"recipe": recipe.model_dump(mode="json")})

    trainer = Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        precision="bf16-mixed" if bf16 else "32-true",
        max_steps=schedule.steps,
        gradient_clip_val=schedule.gradient_clip,
        logger=TensorBoardLogger(out, name="", version="log", default_hp_metric=False),
        log_every_n_steps=10,
        enable_model_summary=False,
        callbacks=[
            TQDMProgressBar(),
            ModelCheckpoint(
                out,
                Path(CHECKPOINT).stem,
                every_n_train_steps=schedule.checkpoint_every,
                enable_version_counter=False,
            ),
            Validation(weights, splits.validation, schedule.validate_every),
            *callbacks,
        ],
    )
    trainer.fit(Task(network, recipe, splits.train, workers), ckpt_path=resume, weights_only=True)
    trainer.save_checkpoint(out / CHECKPOINT, weights_only=False)

    # Thresholds and scores are taken from the compact file, as users will load it.
    trained = replace(weights, tensors=network.state_dict())
    with atomic_path(out / WEIGHTS) as draft:
        write_weights(trained, draft, compact=True)
        tuning = calibrate(read_weights(draft), splits.validation, device)
        write_weights(replace(trained, tuning=tuning), draft, compact=True)
    written = read_weights(out / WEIGHTS)
    report: dict[str, Any] = {"format_version": 1, "tuning": tuning.model_dump()}
    for name, images in (("validation", splits.validation), ("test", splits.test)):
        scores = score(written, images, device)
        report[name] = {"images": len(images), "scores": scores, "groups": sorted({i.group for i in images})}
        logger.info("On %d %s images: %s", len(images), name, describe(scores))
    with atomic_path(out / SCORES) as draft:
        draft.write_text(json.dumps(report, indent=1), encoding="utf-8")
    return report
