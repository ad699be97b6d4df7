# The bundled enhancer.
extends: separator
model:
  tracks: 1
  bands: [[8, 4], [8, 8], [4, 16], [3, 32]]
  blocks: 3
floor_db: -24
spectral_weight: 0.5
seconds: 3
overlap_steps: 0
mixing:
  lone: 0
  partial: 0.1
  turns: 0
  noise: 0.95
  snr_db: [-7, 22]
  speechless: 0.02
  babble: 0.08
  telephone: 0.15
  coding: 0.05
steps: 12000
