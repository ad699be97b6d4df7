# The bundled separator. It grew from separator-start, with `--grow RUN --set overlap_steps=0`.
extends: separator-start
model:
  sample_rate: 16000
  n_fft: 1024
  hop: 512
  bands: [[4, 16], [2, 32], [1, 128], [1, 256]]
floor_db: -17
grouping_weight: 5
seconds: 4
batch: 10
overlap_steps: 2000
mixing:
  speed: [0.82, 1.2]
  equalizer_db: 4
  lone: 0.09
  partial: 0.07
  turns: 0.07
  noise: 0.15
  snr_db: [3, 30]
  speechless: 0.005
  room: 0.08
  telephone: 0.5
  coding: 0.05
schedule: {cooldown: 0.7}
steps: 20000
epoch_steps: 1000
