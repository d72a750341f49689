"""Choosing the device, the precision and the kernels."""

import os
import re
from dataclasses import astuple, dataclass
from pathlib import Path

import torch

from harness.errors import InputError
from harness.notes import note
from harness.settings import Precision

CPU = torch.device("cpu")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
"""By precision, what autocast computes in. fp32 has no autocast."""
_ON_THE_CPU = 'To use the CPU, set resources.gpus: 0, or CUDA_VISIBLE_DEVICES="".'


@dataclass(frozen=True)
class Kernels:
    """How a GPU runs the layers. All ways compute the same function, with other dropout draws."""

    flash: bool = False
    """Variable-length flash attention, which the other two need."""
    graphs: bool = False
    compiled: bool = False

    def __and__(self, other: "Kernels") -> "Kernels":
        return Kernels(*map(min, astuple(self), astuple(other)))

    def __str__(self) -> str:
        names = {"CUDA graphs": self.graphs, "compiled layers": self.compiled}
        attention = "flash attention" if self.flash else "plain attention"
        return ", ".join([attention, *(name for name, is_on in names.items() if is_on)])


PLAIN, FLASH = Kernels(), Kernels(flash=True)
GRAPHS, COMPILED = Kernels(flash=True, graphs=True), Kernels(flash=True, graphs=True, compiled=True)


@dataclass(frozen=True)
class Hardware:
    device: str
    """`cpu` or `cuda`."""
    name: str
    native: Precision
    """The fastest that it has. An emulated one is slower than fp32."""

    def precision(self, asked: Precision) -> Precision:
        return self.native if asked == "auto" else asked

    def kernels(self, precision: str) -> tuple[Kernels, ...]:
        """Those that it should be able to run, the fastest first."""
        if self.device == "cpu" or self.native != "bf16" or precision == "fp32":
            return (PLAIN,)
        # Loss scaling may take a backward pass twice, which neither graphs nor compiled code can.
        return (FLASH, PLAIN) if precision == "fp16" else (COMPILED, GRAPHS, FLASH, PLAIN)


def detect(use_gpu: bool = True) -> Hardware:
    """Refuses a GPU that is there but cannot be used, since the CPU would take weeks."""
    if use_gpu and torch.cuda.device_count():
        return _gpu()
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if use_gpu and not (is_hidden or torch.version.cuda) and Path("/dev/nvidia0").exists():
        note(f"This machine has a GPU, but torch {torch.__version__} was built without CUDA.")
    cpu = torch.cpu.get_capabilities()
    has_bf16 = any(cpu.get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))
    # Apple silicon has the instructions, but only oneDNN makes use of them.
    is_fast = has_bf16 and torch.backends.mkldnn.is_available()
    return Hardware("cpu", str(cpu.get("cpu_name", "CPU")), "bf16" if is_fast else "fp32")


def _gpu() -> Hardware:
    built = f"torch {torch.__version__}, built for CUDA {torch.version.cuda},"
    older = "torch's wheel for CUDA 12.6 (cu126), which serves older drivers and cards"
    if not torch.cuda.is_available():
        raise InputError(
            f"there is a GPU, but {built} cannot use it. Most likely the driver is too old: update "
            f"it, or install {older}. {_ON_THE_CPU}"
        )
    gpus = [torch.cuda.get_device_properties(n) for n in range(torch.cuda.device_count())]
    gpu = min(gpus, key=lambda gpu: (gpu.major, gpu.minor))
    # Such as sm_75 or compute_120. A card also runs the code for earlier ones.
    targets = map(int, re.findall(r"\d+", " ".join(torch.cuda.get_arch_list())))
    if 10 * gpu.major + gpu.minor < min(targets, default=0):
        raise InputError(f"{built} has no code for a {gpu.name}. Install {older}. {_ON_THE_CPU}")
    native: Precision = "bf16" if gpu.major >= 8 else "fp16" if gpu.major == 7 else "fp32"
    return Hardware("cuda", gpu.name, native)
