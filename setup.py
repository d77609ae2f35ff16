"""Serves `pip install`. `colcon build` uses CMakeLists.txt, which also builds the messages."""

from setuptools import find_packages, setup

EVAL = ["faster-coco-eval>=1.6", "hdf5plugin>=4", "matplotlib>=3.7", "motmetrics>=1.4", "tabulate>=0.8.9"]
TRAIN = [*EVAL, "lightning>=2.5.2", "pydantic>=2", "scipy>=1.11", "tensorboard>=2.16"]
EXPORT = ["onnx>=1.16", "onnxscript>=0.5.7", "torch>=2.9"]
CLUSTER = ["ray>=2.50"]
LINT = ["import-linter>=2.18", "mypy==2.5.0", "ruff==0.17.8", "types-PyYAML"]
TEST = ["build", "hypothesis", "onnxruntime", "pytest", "setuptools>=70.1", "transformers"]

setup(
    name="feod_ros",
    version="0.1.0",
    description="Object detection and tracking at event rate, from an event camera and an RGB camera.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["feod_ros*"]),
    package_data={"": ["*.xml", "recipes/*.yaml", "weights/*.safetensors"]},
    install_requires=[
        "anyascii>=0.3",
        "av>=16",
        "coverage>=7.6.1",  # numba fails to import beside an older one, which colcon from apt brings.
        "dv-processing>=2",
        "h5py>=3.8",
        "huggingface_hub>=0.25",
        "lap>=0.5.12",
        "loky>=3.5",
        "lz4>=4",
        "mcap>=1.2",
        "numba>=0.61",
        "numpy>=1.26",
        "opencv-python-headless>=4.8",
        "openvino>=2025.3; platform_machine == 'x86_64'",
        "packaging>=21",
        "pillow>=10.1",
        "pyyaml>=5.4",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "torch>=2.5.0a0",  # NVIDIA's build for JetPack 6.1, which pip would replace under ">=2.5".
        "tqdm>=4.60",
        "zstandard>=0.20",
    ],
    extras_require={
        "eval": EVAL,
        "train": TRAIN,
        "export": EXPORT,
        # On a Jetson, TensorRT comes with JetPack.
        "tensorrt": [*EXPORT, "tensorrt>=10; platform_machine == 'x86_64'"],
        "cluster": CLUSTER,
        "bench": TRAIN,
        "dev": [*TRAIN, *EXPORT, *CLUSTER, *LINT, *TEST],
    },
    entry_points={"console_scripts": ["feod = feod_ros.cli:main"]},
)
