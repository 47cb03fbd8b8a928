"""The build, for pip and for colcon. What package.xml states is read from there."""

import sys
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "ctx_verifier"
# colcon's --symlink-install runs this file through a link, from a folder that lacks the rest.
ROOT = Path(__file__).resolve().parent
manifest = ElementTree.parse(ROOT / "package.xml")
# The lower bounds are Ubuntu 22.04's packages, which ROS 2 Humble runs on.
REQUIREMENTS = [
    "joblib>=0.17",
    "mcap>=1.6",
    "numpy>=1.21",
    "pycocotools>=2.0.4",
    "PyYAML>=5.4",
    "rosbags>=0.11.9,<0.12",
    "scikit-learn>=0.23",
    "scipy>=1.8",
    "threadpoolctl>=3.1",
    "tqdm>=4.57",
    "zstandard",
]
# colcon runs these commands, and pip builds a wheel. colcon leaves dependencies to rosdep, which
# lacks some. Its scripts must not declare them: importing pkg_resources, as scikit-learn 0.23
# does, would fail unless every one is installed.
BY_COLCON = not {"install", "develop"}.isdisjoint(sys.argv)


def files(pattern):
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(pattern))


setup(
    name=NAME,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    maintainer=manifest.findtext("maintainer"),
    maintainer_email=manifest.find("maintainer").get("email"),
    license=manifest.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["*.npz", "*.xml", "assets/*", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml", "resource/commands.dsv"]),
        (f"share/{NAME}/config", files("config/*")),
        (f"share/{NAME}/launch", files("launch/*.launch.py")),
    ],
    install_requires=[] if BY_COLCON else REQUIREMENTS,
    extras_require={
        # Not a plain dependency: it would overwrite the cv2 of another OpenCV package.
        "images": ["opencv-python-headless>=4.5"],
        "build": ["huggingface_hub", "opencv-python-headless>=4.5", "safetensors", "torch>=2.4"],
        "detector": ["pillow", "timm", "torch", "torchvision", "transformers"],
        "test": ["hypothesis", "playwright", "psutil", "pytest", "setuptools", "wheel"],
    },
    entry_points={
        "console_scripts": [
            "ctx-verifier = ctx_verifier.cli.main:main",
            "verifier_node = ctx_verifier.ros.main:main",
            "player_node = ctx_verifier.cli.nodes:player",
            "camera_node = ctx_verifier.cli.nodes:camera",
            "detector_node = ctx_verifier.cli.nodes:detector",
        ],
    },
)
