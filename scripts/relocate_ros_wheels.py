"""Points the ROS wheels' CMake files at this environment's headers instead of their builder's."""

import re
import sys
import sysconfig
from pathlib import Path

import numpy


def local_headers(builders: re.Match[str]) -> str:
    return numpy.get_include() if "numpy" in builders[0] else sysconfig.get_path("include")


for path in Path(sys.prefix).glob("share/*/cmake/*generator_pyExport.cmake"):
    path.write_text(re.sub(r'/opt/python/[^;"]*/include[^;"]*', local_headers, path.read_text()))
