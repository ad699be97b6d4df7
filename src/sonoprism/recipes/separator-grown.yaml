# Goes on from trained weights: `--grow separator-small` at first, and then `--init` with a new seed.
extends: separator
grouping_weight: 0
seed: 2
overlap_steps: 0
optimizer: {rate: 0.0005, muon_rate: 0.0012}  # at twice these, it was 1.2 dB worse after 500 steps
schedule: {warmup: 100, cooldown: 0.8}
steps: 50000
epoch_steps: 300
