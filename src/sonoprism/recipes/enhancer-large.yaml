# An enhancer to grow from separator-large. It has not been trained.
extends: separator-large
model: {tracks: 1, blocks: 4}
floor_db: -27
spectral_weight: 0.25
overlap_steps: 0
mixing:
  speed: [0.85, 1.2]
  clean_db: 30
  lone: 0
  partial: 0.07
  turns: 0
  interjection: 0
  handover: 0
  laughs: 0.12
  noise: 0.93
  snr_db: [-7, 22]
  speechless: 0.012
  babble: 0.06
  room: 0.18
  telephone: 0.1
  coding: 0.03
optimizer: {rate: 0.001, muon_rate: 0.003}
schedule: {warmup: 100, cooldown: 0.85}
steps: 30000
epoch_steps: 4000
