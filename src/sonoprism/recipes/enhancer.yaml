# The enhancer before enhancer-polish. It grew from the separator, with `--grow separator`.
extends: separator
model: {tracks: 1}
floor_db: -24
grouping_weight: 0
spectral_weight: 0.15
seconds: 3
batch: 5
overlap_steps: 0
mixing:
  speed: [0.85, 1.2]
  lone: 0
  partial: 0.07
  turns: 0
  noise: 0.96
  snr_db: [-7, 20]
  speechless: 0.015
  babble: 0.08
  room: 0.12
  telephone: 0.1
steps: 8000
epoch_steps: 1500
