# The bundled separator's first stage, sized for one CPU core. separator-polish is the second.
model:
  sample_rate: 16000
  keeps_scale: true
  n_fft: 512
  hop: 256
  window: sqrt_hann
  form: bands
  bands: [[16, 8], [1, 128]]
  filter_frames: 3
  phase_features: true
  dim: 64
  blocks: 2
  groups: 1
  hidden: [64]
  heads: 1
  attention_dim: 32
  rotary: false
initialization: zero_branches
loss: snr
floor_db: -13
spectral_weight: 0.1
seconds: 2
batch: 4
overlap_steps: 5000
mixing:
  level_db: 7
  speed: [0.9, 1.1]
  equalizer_db: 3
  lone: 0.06
  partial: 0.12
  turns: 0.09
  noise: 0.15
  snr_db: [3, 30]
  speechless: 0.01
  room: 0.1
  telephone: 0.5
  coding: 0.05
optimizer: {rate: 0.003, muon_rate: 0.006, weight_decay: 0.04}
schedule: {warmup: 100, cooldown: 0.6}
moving_average: 0.995
steps: 25000
epoch_steps: 1000
precision: auto
compile: true
