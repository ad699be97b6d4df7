# The bundled separator's second stage, with --init from the first: longer examples and more lone talkers.
extends: separator
seconds: 4
batch: 3
seed: 1
overlap_steps: 0
mixing: {lone: 0.3, partial: 0.08, turns: 0.06}
optimizer: {rate: 0.0007, muon_rate: 0.0015}
schedule: {warmup: 30, cooldown: 0.8}
steps: 2600
epoch_steps: 2600
compile: false
