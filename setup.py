"""Finds the three packages. The metadata is in pyproject.toml; colcon uses CMakeLists.txt instead."""

from setuptools import find_packages, setup

ROOTS = {"hoi_perception": ".", "hoi_evaluation": "evaluation", "hoi_training": "training"}

setup(
    packages=[found for name, root in ROOTS.items() for found in find_packages(root, include=[f"{name}*"])],
    package_dir={name: f"{root}/{name}".removeprefix("./") for name, root in ROOTS.items()},
    package_data={"": ["py.typed", "assets/*", "assets/msg/*", "*.jinja", "classes.txt", "static/*"]},
)
