"""Float32 products and short filters whose weights are fixed, in the least time on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from sonoprism.toom_cook import ToomCook

# With AMD's AVX-512, oneDNN is twice as fast as torch's MKL. With AVX2 it is a tenth slower.
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)
USUAL_ROWS = 512  # that the weights are laid out for; any number works
TILE = 6  # points of Toom-Cook


class FixedLinear(nn.Module):
    """`nn.Linear` on a CPU, with no gradient. `weight` is (outputs, inputs)."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed, weight = HAS_ONEDNN, weight.detach().contiguous()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS) if self.packed else weight
        self.bias = None if bias is None else bias.detach()

    def forward(self, rows: Tensor) -> Tensor:
        if self.packed:
            return torch.ops.mkldnn._linear_pointwise(
                rows.contiguous(), self.weight, self.bias, "none", [], ""
            )
        return nn.functional.linear(rows, self.weight, self.bias)


class TiledFilter:
    """A filter of two or three taps by Toom-Cook: six products for five rows or four, not ten or twelve.

    `weight` is (outputs, taps, inputs).
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        plan = ToomCook(weight.shape[1], TILE)
        self.step, self.bias = plan.step, bias
        self.spread, self.gather = (
            torch.from_numpy(np.matmul(*factors).T).float() for factors in (plan.wide, plan.narrow)
        )
        at_points = torch.from_numpy(plan.taps).float() @ weight
        self.products = [FixedLinear(each, None) for each in at_points.unbind(1)]

    def spare(self, rows: int) -> int:
        """How many rows of zeros must follow the input, for that many rows of output."""
        return -rows % self.step

    def __call__(self, rows: Tensor) -> Tensor:
        """(batch, rows + taps - 1, inputs) -> (batch, rows, outputs), in whole tiles."""
        tiles = rows.unfold(1, TILE, self.step).transpose(2, 3).flatten(0, 1)
        points = torch.bmm(self.spread.expand(len(tiles), -1, -1), tiles).unbind(1)
        products = torch.stack(
            [product(each) for product, each in zip(self.products, points, strict=True)], 1
        )
        output = torch.baddbmm(self.bias, self.gather.expand(len(tiles), -1, -1), products)
        return output.view(len(rows), -1, len(self.bias))


def fix_linears(module: nn.Module) -> None:
    """In place, so only for a model that nobody else holds."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, FixedLinear(layer.weight, layer.bias))
