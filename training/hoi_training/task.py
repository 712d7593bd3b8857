"""One training step and its optimiser, as a Lightning module."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from timm.optim import Muon
from torch import Tensor
from torch.utils.data import DataLoader

from hoi_evaluation.labels import LabelledImage
from hoi_perception.detection.preprocess import normalise
from hoi_perception.errors import HoiError
from hoi_perception.model import HoiDetr

from .batches import Batch, Batches
from .losses import all_losses
from .recipe import Recipe

logger = logging.getLogger(__name__)

SMALLEST_MUON_SIDE = 128


class Task(LightningModule):
    def __init__(
        self, network: HoiDetr, recipe: Recipe, images: Sequence[LabelledImage], workers: int
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.images, self.workers = network, recipe, images, workers
        self.first_step = 0
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(self.rate_of(name) > 0)

    def rate_of(self, name: str) -> float:
        """Backbone blocks learn more slowly the earlier they are, and the earliest not at all."""
        schedule, path = self.recipe.schedule, name.split(".")
        if path[0] != "backbone" or path[1] == "out_norm":
            return schedule.rate
        depth = int(path[2]) + 1 if path[1] == "blocks" else 0
        if schedule.frozen_blocks and depth <= schedule.frozen_blocks:
            return 0
        return schedule.backbone_rate * schedule.layer_decay ** (len(self.network.backbone.blocks) - depth)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        schedule = self.recipe.schedule
        groups = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                matrix = parameter.ndim > 1
                hidden = matrix and min(parameter.shape[:2]) >= SMALLEST_MUON_SIDE
                muon = hidden and not name.startswith("backbone.")
                groups[self.rate_of(name), schedule.weight_decay * matrix, muon].append(parameter)
        # New matrices learn in fewer steps under Muon. Everything else falls back to AdamW.
        optimiser = Muon(
            [
                {"params": group, "lr": rate, "weight_decay": decay, "use_muon": muon}
                for (rate, decay, muon), group in groups.items()
            ],
            momentum=0.9,
            nesterov=True,
            betas=(0.9, 0.99),
        )

        def share(step: int) -> float:
            warmup = min(1, (step + 1) / (schedule.warmup_steps + 1))
            return warmup * (1 + math.cos(math.pi * step / schedule.steps)) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, share)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def train_dataloader(self) -> DataLoader[Batch]:
        batches = Batches(self.images, self.recipe, self.first_step)
        return DataLoader(batches, batch_size=None, num_workers=self.workers)

    def training_step(self, batch: Batch, _: int) -> Tensor:
        pictures, targets = batch
        size = pictures.shape[1], pictures.shape[2]
        with torch.autocast(self.device.type, enabled=False):
            plan = self.network.plan([size], size)
        outputs = self.network(normalise(pictures, size), plan, every_layer=True)
        if not outputs.layers[-1].boxes.isfinite().all():
            raise HoiError(f"training diverged at step {self.global_step}; lower the recipe's rates")
        head = self.network.query_head.interaction_head
        losses = all_losses(outputs, plan.layout.anchors, targets, head, self.recipe.losses)
        total = torch.stack(list(losses.values())).sum()
        self.log_dict(losses)
        self.log("loss", total, prog_bar=True)
        return total

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["recipe"] = self.recipe.model_dump_json()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if Recipe.model_validate_json(checkpoint["recipe"]) != self.recipe:
            raise HoiError("the output folder holds a run of another recipe; choose another --out")
        self.first_step = checkpoint["global_step"]
        logger.info("Resuming from step %d.", self.first_step)
