"""The node's parameters."""

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node

from ..errors import HoiError
from ..settings import AUTO, HELP

MODELS_OWN = -1

DETECTOR_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("model", "device", "backend", "precision"), AUTO),
    "long_side": MODELS_OWN,
    **dict.fromkeys(("score_threshold", "hand_link_threshold", "tool_link_threshold"), float(MODELS_OWN)),
}
"""Named as `Detector.load` names them, which also checks their values."""


def declare_parameters(node: Node) -> None:
    declared = {
        name: (
            default,
            HELP[name] + (f" {MODELS_OWN} takes the model's own." if default == MODELS_OWN else ""),
        )
        for name, default in DETECTOR_DEFAULTS.items()
    }
    declared["autostart"] = True, "Configure and activate at start, without a lifecycle manager."
    for name, (default, text) in declared.items():
        try:
            node.declare_parameter(name, default, ParameterDescriptor(description=text))
        except InvalidParameterTypeException as error:
            raise HoiError(
                f"parameter {name} must be of the same type as its default, {default!r}"
            ) from error


def detector_settings(node: Node) -> dict[str, Any]:
    values = {name: node.get_parameter(name).value for name in DETECTOR_DEFAULTS}
    return {name: value for name, value in values.items() if value != MODELS_OWN}
