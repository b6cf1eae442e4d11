"""An object detector with the layers and sizes of YOLOv8n, for timing. It has no trained weights."""

import torch
from torch import Tensor, nn

CLASSES = 80
# Each side of a box is predicted as a distribution over this many distances.
BINS = 16
STRIDES = (8, 16, 32)
# Exported nodes whose names start so turn predictions into pixels and scores. One 8-bit scale can't hold
# both, so the quantizers are told to leave them in float.
DECODER_PREFIX = "/decoder/"


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class SplitStage(nn.Module):  # type: ignore[misc]
    """The C2f block: half of the channels pass through pairs of convs, and every stop on the way is kept."""

    def __init__(self, inputs: int, outputs: int, pairs: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.half_width, self.residual = outputs // 2, residual
        half = self.half_width
        self.first = conv(inputs, outputs)
        self.pairs = nn.ModuleList(
            nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(pairs)
        )
        self.last = conv((2 + pairs) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        kept = list(self.first(x).split([self.half_width] * 2, dim=1))
        for pair in self.pairs:
            kept.append(kept[-1] + pair(kept[-1]) if self.residual else pair(kept[-1]))
        return self.last(torch.cat(kept, dim=1))


class PoolPyramid(nn.Module):  # type: ignore[misc]
    """The SPPF block: three max pools in a row see ever wider windows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = conv(width, width // 2), conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.first(x)]
        for _ in range(3):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, stride=1, padding=2))
        return self.last(torch.cat(levels, dim=1))


class Decoder(nn.Module):  # type: ignore[misc]
    """Gives each cell of the three grids a box (centre and size, in pixels) and a score for each class."""

    def __init__(self, image_size: int) -> None:
        super().__init__()
        centres, strides = [], []
        for stride in STRIDES:
            line = torch.arange(image_size // stride) + 0.5
            centres.append(torch.cartesian_prod(line, line).flip(1))
            strides.append(torch.full((len(line) ** 2,), float(stride)))
        self.register_buffer("centres", torch.cat(centres).T.contiguous())
        self.register_buffer("strides", torch.cat(strides))
        self.register_buffer("distances", torch.arange(float(BINS)).view(1, BINS, 1, 1))

    def forward(self, grids: list[Tensor]) -> Tensor:
        cells = torch.cat([grid.flatten(2) for grid in grids], dim=2)
        sides, classes = cells.split([4 * BINS, CLASSES], dim=1)
        chances = sides.reshape(-1, 4, BINS, len(self.strides)).transpose(1, 2).softmax(dim=1)
        before, after = nn.functional.conv2d(chances, self.distances).flatten(1, 2).split([2, 2], dim=1)
        boxes = torch.cat([self.centres + (after - before) / 2, before + after], dim=1)
        return torch.cat([boxes * self.strides, classes.sigmoid()], dim=1)


def down_stage(inputs: int, pairs: int) -> nn.Module:
    return nn.Sequential(
        conv(inputs, 2 * inputs, 3, 2), SplitStage(2 * inputs, 2 * inputs, pairs, residual=True)
    )


def branch(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, 3), conv(outputs, outputs, 3), nn.Conv2d(outputs, outputs, 1))


class Detector(nn.Module):  # type: ignore[misc]
    """Names end in the stride of the grid that a part works on."""

    def __init__(self, image_size: int) -> None:
        super().__init__()
        self.backbone8 = nn.Sequential(conv(3, 16, 3, 2), down_stage(16, 1), down_stage(32, 2))
        self.backbone16 = down_stage(64, 2)
        self.backbone32 = nn.Sequential(down_stage(128, 1), PoolPyramid(256))
        self.upsample = nn.Upsample(scale_factor=2)
        self.up16, self.up8 = SplitStage(384, 128), SplitStage(192, 64)
        self.shrink8, self.down16 = conv(64, 64, 3, 2), SplitStage(192, 128)
        self.shrink16, self.down32 = conv(128, 128, 3, 2), SplitStage(384, 256)
        self.boxes = nn.ModuleList(branch(width, 4 * BINS) for width in (64, 128, 256))
        self.classes = nn.ModuleList(branch(width, CLASSES) for width in (64, 128, 256))
        self.decoder = Decoder(image_size)

    def forward(self, image: Tensor) -> Tensor:
        x8 = self.backbone8(image)
        x16 = self.backbone16(x8)
        x32 = self.backbone32(x16)
        x16 = self.up16(torch.cat([self.upsample(x32), x16], dim=1))
        x8 = self.up8(torch.cat([self.upsample(x16), x8], dim=1))
        x16 = self.down16(torch.cat([self.shrink8(x8), x16], dim=1))
        x32 = self.down32(torch.cat([self.shrink16(x16), x32], dim=1))
        heads = zip((x8, x16, x32), self.boxes, self.classes, strict=True)
        return self.decoder([torch.cat([boxes(x), classes(x)], dim=1) for x, boxes, classes in heads])
