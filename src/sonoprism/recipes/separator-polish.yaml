# The last stage of separator, with --init: a falling rate, and more lone talkers.
extends: separator
grouping_weight: 0
seed: 1
overlap_steps: 0
mixing: {lone: 0.2, partial: 0.05, turns: 0.04}
optimizer: {rate: 0.0005, muon_rate: 0.0012}
schedule: {warmup: 30, cooldown: 1}
steps: 3000
