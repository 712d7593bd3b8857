"""ROS 1 and ROS 2 bags, in and out, with no need for ROS."""

from .frames import Bag, BagChoice
from .recording import Recording, is_bag
from .writer import bag_writer

__all__ = ["Bag", "BagChoice", "Recording", "bag_writer", "is_bag"]
