# A short last stage for a trained separator, named with --init: a low rate, and more lone talkers.
extends: separator
seed: 1
overlap_steps: 0
mixing: {lone: 0.3}
optimizer: {rate: 0.0004, muon_rate: 0.001}
schedule: {warmup: 30, cooldown: 0.8}
steps: 2000
