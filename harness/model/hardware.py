"""Choosing the device and the precision."""

from dataclasses import dataclass

import torch

from harness.settings import Precision

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    device: str
    """`cpu` or `cuda`."""
    name: str
    native_bf16: bool

    def precision(self, asked: Precision) -> Precision:
        """Emulated bf16 is slower than fp32, so `auto` takes it only where it is native."""
        if asked != "auto":
            return asked
        return "bf16" if self.native_bf16 else "fp32"


def detect(use_gpu: bool = True) -> Hardware:
    if use_gpu and torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        return Hardware("cuda", gpu.name, native_bf16=gpu.major >= 8)
    cpu = torch.cpu.get_capabilities()
    native = any(cpu.get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))
    return Hardware("cpu", str(cpu.get("cpu_name", "CPU")), native_bf16=native)
