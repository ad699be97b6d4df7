# The first stage of separator: two voices that overlap throughout, at 8 kHz, where a step is cheaper.
model:
  sample_rate: 8000
  keeps_scale: true
  n_fft: 512
  hop: 256
  window: sqrt_hann
  form: gains
  bands: [[4, 16], [2, 32], [1, 128]]
  context_bins: 128
  dim: 96
  blocks: 6
  groups: 1
  hidden: [64]
  heads: 2
  attention_dim: 32
initialization: zero_branches
loss: snr
floor_db: -20
grouping_weight: 6
seconds: 2.5
batch: 8
mixing:
  level_db: 6
  speed: [0.85, 1.15]
  equalizer_db: 3
optimizer: {rate: 0.002, muon_rate: 0.005, weight_decay: 0.04}
schedule: {warmup: 100}
moving_average: 0.995
steps: 4000
epoch_steps: 500
precision: auto
