"""Times `tfcl bench` beside PyTorch's fastest variant of the same work, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NETWORKS = ["gan-step", "vae-step", "unet-step", "unet-forward", "compact-step", "compact-forward", "inception"]
WITHOUT_NETWORK = ["frechet", "js"]
OTHER_SHAPES = [
    "conv-step --size 28 --channels 1",
    "conv-step --size 27 --width 37",
    "conv-step --size 128 --batch 4",
    "compact-step --size 64 --batch 10",
    "compact-step --size 128 --batch 4",
    "compact-step --channels 1",
    "compact-step --width 37",
    "compact-step --batch 1",
    "compact-step --batch 256",
    "compact-forward --batch 1",
    "compact-forward --batch 256",
    "unet-step --size 64 --batch 1",
    "unet-forward --width 44 --batch 10",
    "vae-step --size 64 --batch 10",
    "gan-step --channels 1 --batch 10",
    "inception --batch 1",
]
# Without these, glibc hands PyTorch's large tensors back to the system, and each step pays for page faults.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1)}


@dataclass(order=True)
class Timing:
    seconds: float
    mebibytes: float
    parameters: int


def measure(command: list[str], environment: dict[str, str]) -> Timing:
    """Each timing has its own process, so that its peak memory is its own."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    result = json.loads(printed)
    return Timing(
        result["seconds"], usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), result["parameters"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="each a name, perhaps with options: 'conv-step --size 28'")
    parser.add_argument("--tfcl", default="tfcl", help="the program")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--shapes", action="store_true", help="time other sizes, widths and batches")
    parser.add_argument("--device", choices=["cpu", "cuda", "metal"], default="cpu")
    args = parser.parse_args()
    peer, ratios = [sys.executable, str(Path(__file__).with_name("workloads.py"))], []
    peer += ["--device", "mps" if args.device == "metal" else args.device]
    print("| Workload | tfcl, s | PyTorch, s | Its variant | Ratio | tfcl, MiB | PyTorch, MiB |\n" + "|---" * 7 + "|")
    for workload in args.workloads or (OTHER_SHAPES if args.shapes else NETWORKS + WITHOUT_NETWORK):
        variants = (
            ["plain"] if workload in WITHOUT_NETWORK else ["plain", "channels-last"] + ["compiled"] * args.compile
        )
        timings = {name: measure([*peer, *workload.split(), "--variant", name], KEEP_MEMORY) for name in variants}
        ours = measure([args.tfcl, "bench", *workload.split(), "--device", args.device, "--json"], {})
        fastest = min(timings, key=timings.__getitem__)
        theirs, least_memory = timings[fastest], min(timing.mebibytes for timing in timings.values())
        if ours.parameters != theirs.parameters:
            sys.exit(f"{workload}: tfcl has {ours.parameters} parameters, and PyTorch {theirs.parameters}")
        ratio = theirs.seconds / ours.seconds
        ratios += [] if workload in WITHOUT_NETWORK else [ratio]
        cells = f"{ours.seconds:.3g} | {theirs.seconds:.3g} | {fastest} | {ratio:.2f} | {ours.mebibytes:.0f} | {least_memory:.0f}"
        print(f"| {workload} | {cells} |", flush=True)
    if ratios:
        print(f"\nGeometric mean over the networks: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
