# A separator in the bands form, of 4.8 M parameters, for a GPU. It has not been trained.
model:
  sample_rate: 16000
  keeps_scale: true
  n_fft: 640
  hop: 320
  window: sqrt_hann
  form: bands
  bands: [[10, 4], [5, 8], [5, 16], [4, 40]]
  phase_features: true
  filter_frames: 3
  dim: 128
  blocks: 6
  hidden: [192]
  heads: 2
  attention_dim: 64
initialization: zero_branches
loss: snr
floor_db: -22
spectral_weight: 0.1
seconds: 3.98  # 200 frames: a GPU's matrix units want multiples of 8
batch: 24
overlap_steps: 1500
mixing:
  level_db: 5.5
  faint: 0.08
  speed: [0.82, 1.22]
  equalizer_db: 3.5
  clean_db: 24
  lone: 0.1
  partial: 0.09
  turns: 0.06
  interjection: 0.06
  handover: 0.04
  laughs: 0.015
  noise: 0.27
  snr_db: [2, 30]
  speechless: 0.005
  babble: 0.04
  room: 0.3
  direct_db: [-4, 14]
  telephone: 0.36
  coding: 0.06
optimizer: {rate: 0.0015, muon_rate: 0.004, weight_decay: 0.04}
schedule: {warmup: 150, cooldown: 0.75}
moving_average: 0.998
steps: 100000
epoch_steps: 6000
precision: auto
compile: true
