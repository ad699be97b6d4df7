# The bundled enhancer.
extends: separator
model:
  tracks: 1
  bands: [[8, 8], [4, 16], [2, 64]]
floor_db: -24
spectral_weight: 0.5
seconds: 1.5
batch: 6
overlap_steps: 0
mixing:
  speed: [0.8, 1.25]
  equalizer_db: 6
  lone: 0
  partial: 0.1
  turns: 0
  noise: 0.95
  snr_db: [-7, 22]
  speechless: 0.02
  babble: 0.08
  room: 0.2
  telephone: 0.15
steps: 11500
epoch_steps: 500
