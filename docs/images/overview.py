"""Draw the README's picture: the demo conversation, and what the bundled separator makes of it.

python docs/images/overview.py
"""

import io
from pathlib import Path

from matplotlib.patches import FancyArrowPatch
from PIL import Image

from sonoprism import Separator
from sonoprism.report.lanes import COLOURS, ORIGINAL
from sonoprism.report.page import new_figure
from sonoprism.report.spectrogram import pictures, spectrogram

HERE = Path(__file__).parent
PANELS = [  # title, colour, and the lower left corner
    ("A conversation", ORIGINAL, (0.02, 0.35)),
    ("Person 1", COLOURS[0], (0.55, 0.68)),
    ("Person 2", COLOURS[1], (0.55, 0.35)),
    ("Person 3", COLOURS[2], (0.55, 0.02)),
]
WIDTH, HEIGHT = 0.43, 0.23

result = Separator.load().separate(HERE.parents[1] / "examples" / "conversation" / "three_voices.flac")
rate, rows = result.sample_rate, [*result.mixture, *result.sources]
powers = [spectrogram([row[None]], rate, len(row) / rate) for row in rows]

figure = new_figure(9.6, 3.6)
figure.set_layout_engine("none")
for (title, colour, corner), image in zip(PANELS, pictures(powers, [p[1] for p in PANELS]), strict=True):
    axes = figure.add_axes((*corner, WIDTH, HEIGHT))
    axes.imshow(image, aspect="auto")
    axes.set_title(title, loc="left", fontsize=12, weight="bold", color="#1b2230", pad=5)
    axes.set_axis_off()
    if colour != ORIGINAL:
        ends = (0.46, PANELS[0][2][1] + HEIGHT / 2), (0.542, corner[1] + HEIGHT / 2)
        figure.add_artist(FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=18, lw=2.5, color=colour))
figure.savefig(drawn := io.BytesIO())
Image.open(drawn).convert("RGB").quantize(128).save(HERE / "overview.png", optimize=True)
