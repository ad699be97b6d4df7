"""Float32 products with fixed weights by oneDNN, which on AMD's AVX-512 is twice as fast as torch's MKL."""

import torch
from torch import Tensor, nn

HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)
USUAL_ROWS = 512  # that the weights are laid out for; any number works


class FixedLinear(nn.Module):
    """`nn.Linear` on a CPU, with no gradient. `weight` is (outputs, inputs)."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed, weight = HAS_ONEDNN, weight.detach().contiguous()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS) if self.packed else weight
        self.bias = None if bias is None else bias.detach()

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.contiguous()
        if self.packed:
            return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")
        return nn.functional.linear(rows, self.weight, self.bias)


def fix_linears(module: nn.Module) -> None:
    """In place, so only for a model that nobody else holds."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, FixedLinear(layer.weight, layer.bias))
