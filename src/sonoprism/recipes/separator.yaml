# The bundled separator. Pass --noise and --rooms to add recorded ones to the synthetic.
model:
  sample_rate: 16000
  keeps_scale: true
  n_fft: 512
  hop: 256
  window: sqrt_hann
  form: bands
  bands: [[16, 4], [8, 8], [4, 32]]
  filter_frames: 3
  phase_features: true
  dim: 64
  blocks: 4
  groups: 1
  hidden: [128, 128]
  heads: 2
  attention_dim: 64
  rotary: false
initialization: zero_branches
loss: snr
floor_db: -13
spectral_weight: 0.1
seconds: 4
batch: 32
overlap_steps: 2000
mixing:
  level_db: 7
  speed: [0.8, 1.25]
  equalizer_db: 6
  lone: 0.06
  partial: 0.12
  turns: 0.09
  noise: 0.3
  snr_db: [3, 30]
  speechless: 0.01
  room: 0.2
  telephone: 0.4
  coding: 0.1
optimizer: {rate: 0.003, muon_rate: 0.006, weight_decay: 0.04, clip: 5}
schedule: {warmup: 100, cooldown: 0.6}
moving_average: 0.995
steps: 30000
epoch_steps: 3000
precision: auto
compile: true
