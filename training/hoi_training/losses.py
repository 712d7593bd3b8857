"""The detection and interaction losses, on every layer."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

from hoi_perception.boxes import cxcywh_to_xyxy, pairwise_iou
from hoi_perception.detection.postprocess import candidate_pairs
from hoi_perception.model import Outputs, Predictions
from hoi_perception.model.interaction import InteractionHead

from .matching import Match, match_queries, match_tokens
from .recipe import LossWeights
from .targets import Target


def all_losses(
    outputs: Outputs, anchors: Tensor, targets: Sequence[Target], head: InteractionHead, weights: LossWeights
) -> dict[str, Tensor]:
    """The weighted terms, under the official names.

    The prefix `dK.` is decoder layer K, none is the last layer, `enc_` the selected proposals,
    and `dense_` the proposals of all tokens.
    """
    losses = {}

    def add(prefix: str, found: Predictions, matches: Sequence[Match], scale: float) -> None:
        classes, l1, giou = detection_losses(found, targets, matches)
        losses[f"{prefix}loss_cls"] = scale * weights.classes * classes
        losses[f"{prefix}loss_bbox"] = scale * weights.l1 * l1
        losses[f"{prefix}loss_iou"] = scale * weights.giou * giou

    def hungarian(found: Predictions) -> list[Match]:
        match = partial(match_queries, per_box=weights.queries_per_box)
        return list(map(match, found.logits, found.boxes, targets))

    for index, layer in enumerate(outputs.layers):
        prefix, matches = "" if layer is outputs.layers[-1] else f"d{index}.", hungarian(layer)
        add(prefix, layer, matches, 1)
        links = interaction_loss(layer.descriptors, targets, matches, head)
        losses[f"{prefix}loss_interaction"] = weights.interaction * links
    if weights.proposals:
        proposals = outputs.proposals
        add("enc_", proposals, hungarian(proposals), weights.proposals)
    if weights.dense:
        tokens, centres = outputs.tokens, anchors[..., :2].expand(len(targets), -1, -1)
        matches = list(map(match_tokens, tokens.logits, tokens.boxes, centres, targets))
        add("dense_", tokens, matches, weights.dense)
    return losses


def detection_losses(
    found: Predictions, targets: Sequence[Target], matches: Sequence[Match]
) -> tuple[Tensor, Tensor, Tensor]:
    """Quality focal, L1 and GIoU losses, per matched box."""
    pairs = list(zip(targets, matches, strict=True))
    images = torch.cat([torch.full_like(match.true, image) for image, match in enumerate(matches)])
    rows = torch.cat([match.predicted for match in matches])
    labels = torch.cat([target.labels[match.true] for target, match in pairs])
    true_boxes = torch.cat([target.boxes[match.true] for target, match in pairs])
    boxes = found.boxes[images, rows]
    corners, true_corners = cxcywh_to_xyxy(boxes), cxcywh_to_xyxy(true_boxes)

    quality = torch.zeros_like(found.logits)
    quality[images, rows, labels] = pairwise_iou(corners.detach()[:, None], true_corners[:, None])[:, 0, 0]
    # Where a role is not labelled exhaustively, only matched predictions are known to be right or wrong.
    known = torch.stack([target.exhaustive for target in targets])[:, None].repeat(1, quality.shape[1], 1)
    known[images, rows] = True
    focal = F.binary_cross_entropy_with_logits(found.logits, quality, reduction="none")
    focal = focal * (quality - found.logits.sigmoid()) ** 2

    count = max(len(rows), 1)
    return (
        (focal * known).sum() / count,
        (boxes - true_boxes).abs().sum() / count,
        generalized_box_iou_loss(corners, true_corners, reduction="sum") / count,
    )


def interaction_loss(
    descriptors: Tensor, targets: Sequence[Target], matches: Sequence[Match], head: InteractionHead
) -> Tensor:
    """Focal loss on both logits of every pair of matched queries whose true roles can be linked."""
    pairs, linked = [], []
    for queries, target, match in zip(descriptors, targets, matches, strict=True):
        ends = candidate_pairs(target.labels[match.true].cpu().numpy())[:, :2]
        index = torch.from_numpy(ends).to(descriptors.device)
        pairs.append(queries[match.predicted[index]])
        linked.append(target.linked[match.true[index].unbind(1)])
    logits = head(*torch.cat(pairs).unbind(1))
    truth = torch.cat(linked)
    one_hot = torch.stack([~truth, truth], dim=-1).float()
    return sigmoid_focal_loss(logits, one_hot, alpha=0.25, gamma=2, reduction="sum") / max(logits.numel(), 1)
