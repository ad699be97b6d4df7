# A deeper separator with a complex filter, for `--grow separator`. It has not been trained to the end.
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
optimizer: {rate: 0.001, muon_rate: 0.003}  # at first these cost a grown network over 1 dB
schedule: {warmup: 40, cooldown: 0.8}
steps: 50000
epoch_steps: 2000
