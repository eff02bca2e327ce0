"""`tilekit doctor`: what this machine has, and what it needs for the GPU."""

from __future__ import annotations

import argparse
import platform
import re

import tilekit
from tilekit.gpu import device, inventory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Having no GPU is no fault: the exit status is 1 only if a GPU fails its check."


def run(args: argparse.Namespace) -> int:
    driver = inventory.driver_cuda_version()
    facts = {
        "tilekit": f"{tilekit.__version__}, Python {platform.python_version()}",
        "GPU": inventory.gpu_summary() or "none found",
        "Driver": "none found" if driver is None else f"CUDA {driver[0]}.{driver[1]}",
        "CuPy": inventory.installed("cupy") or "not installed",
        "Bindings": inventory.installed("cuda-bindings") or "not installed",
    }
    for name, fact in facts.items():
        print(f"{name + ':':10}{fact}")
    if not device.available():
        print(f"\nNo GPU can be used: {device.absence()}. Everything works on the NumPy model.")
        print(_advice(driver))
        return 0
    try:
        result = tilekit.check(tilekit.Copy((1000,)))
    except inventory.cuda_errors() as error:
        print(f"\nA test copy failed: {error}\n{_advice(driver)}")
        return 1
    print(f"\nA test copy ran. {result!r}")
    return 0 if result.ok else 1


def _advice(driver: tuple[int, int] | None) -> str:
    cupies = re.findall(r"\bcupy(?:-cuda(\d+)x)? ", inventory.installed("cupy"))
    if driver is None:
        return "CuPy is installed, but NVIDIA's driver is not." if cupies else device.INSTALL_ADVICE
    if driver[0] < 12:
        return "This driver is too old: tilekit needs one for CUDA 12 or later."
    if len(cupies) > 1:
        return "Several CuPy packages are installed, and they break each other. Keep one."
    if cupies:  # a second CuPy would break it
        extra = "nvrtc12" if int(cupies[0] or driver[0]) == 12 else "nvrtc"
    else:
        extra = f"cuda{min(inventory.torch_cuda() or driver[0], 13)}"
    return f'For this machine, run pip install ".[{extra}]" in the tilekit checkout.'
