"""Layers tuned for processors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sonoprism.fast.toom_cook import SPAN, transforms
from sonoprism.fast.workers import run_all
from sonoprism.model.layers import ConvSwiGLU

TILE = 1500


class PointProducts:
    def __init__(self, weight: Tensor) -> None:
        """weight: (SPAN, outputs, inputs)"""
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            weight.flatten(0, 1)[..., None, None].float().contiguous(),
            [0, 0], [1, 1], [1, 1], SPAN, [1, SPAN * weight.shape[2], 1, 128],
        )  # fmt: skip

    def __call__(self, x: Tensor) -> Tensor:
        image = x.view(1, 1, len(x), -1).permute(0, 3, 1, 2)
        y = torch.ops.mkldnn._convolution_pointwise(
            image, self.weight, None, [0, 0], [1, 1], [1, 1], SPAN, "none", [], ""
        )
        return y.permute(0, 2, 3, 1).view(len(x), SPAN, -1)


class ToomCookSwiGLU(nn.Module):
    def __init__(self, plain: ConvSwiGLU) -> None:
        super().__init__()
        narrow, taps, wide = transforms(plain.kernel)
        self.margin, self.narrow, self.wide = plain.kernel - 1, narrow.float(), wide.float()
        self.up = PointProducts(torch.einsum("pk,oik->poi", taps, plain.up.weight.double()))
        self.down = PointProducts(torch.einsum("pk,iok->poi", taps, plain.down.weight.double()))
        self.up_bias, self.down_bias = plain.up.bias, plain.down.bias

    def forward(self, x: Tensor) -> Tensor:
        rows, length, dim = x.shape
        margin, step, period = self.margin, SPAN - self.margin, length + self.margin
        pieces = -(-rows * period // step)
        line = x.new_zeros(pieces * step + margin, dim)
        line[: rows * period].view(rows, period, dim)[:, margin:] = x
        y = self.up(torch.bmm(self.wide.T.expand(pieces, -1, -1), line.unfold(0, SPAN, step).mT))
        y[:, 1] += self.up_bias
        value, gate = torch.bmm(self.narrow.T.expand(pieces, -1, -1), y).chunk(2, dim=-1)
        y = self.down(torch.bmm(self.narrow.expand(pieces, -1, -1), F.silu(gate).mul_(value)))
        y = torch.bmm(self.wide.expand(pieces, -1, -1), y)
        line = x.new_zeros((pieces + SPAN) * step, dim)
        for shift, part in enumerate(y.split(step, dim=1)):
            line.view(-1, step, dim)[shift : shift + pieces, : part.shape[1]] += part
        return line[: rows * period].view(rows, period, dim)[:, margin:] + self.down_bias


class Tiled(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        out, rows = x.new_empty(x.shape), max(1, TILE // x.shape[1])

        def run(start: int) -> None:
            with torch.inference_mode():
                out[start : start + rows] = self.layer(x[start : start + rows].contiguous())

        run_all(run, range(0, len(x), rows))
        return out
