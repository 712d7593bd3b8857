# A ROS build replaces this file with an empty one and adds `msg` beside it, so it holds no API.
__path__ = __import__("pkgutil").extend_path(__path__, __name__)
