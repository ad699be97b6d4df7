# A deeper separator with a complex filter, for `--grow separator`.
# To go on from the bundled one, give `--init separator-grown` and a new seed.
extends: separator
model: {blocks: 10, hidden: [96], heads: 4, attention_dim: 64, phase_features: true, filter_frames: 3}
grouping_weight: 0
floor_db: -19
seed: 2
overlap_steps: 0
mixing:
  clean_db: 25
  lone: 0.1
  partial: 0.1
  turns: 0.08
  handover: 0.05
  noise: 0.18
  room: 0.25
  direct_db: [-3, 12]
  telephone: 0.45
optimizer: {rate: 0.0005, muon_rate: 0.0012}  # at twice these, it was 1.2 dB worse after 500 steps
schedule: {warmup: 40, cooldown: 0.8}
steps: 50000
epoch_steps: 300
