"""What the kernels need to know of the processor."""

from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """Floats in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and not self.has("avx512f") else 32

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
PROCESSOR = Processor(
    llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
)
