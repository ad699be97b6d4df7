"""The processor that kernels are built for. Like torch's own, they obey ATEN_CPU_CAPABILITY."""

import llvmlite.binding as llvm
import torch

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_X86 = llvm.get_process_triple().startswith("x86")

LANES = {"AVX512": 16, "AVX2": 8}.get(_CAPABILITY, 4)  # floats in a vector register
REGISTERS = 16 if _X86 and LANES < 16 else 32
FEATURES = llvm.get_host_cpu_features().flatten() if LANES == 16 else ""


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = {16: "x86-64-v4", 8: "x86-64-v3"}.get(LANES, "generic")
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, FEATURES, opt=2, jit=True)
