# The speaker embedding that tells who is who. It needs a folder for each speaker.
model: {kind: voiceprint, size: 192, pattern_channels: 32}
initialization: zero_branches
seconds: 1.5
batch: 64
mixing:
  equalizer_db: 4
  noise: 0.35
  snr_db: [8, 30]
  room: 0.35
  direct_db: [-3, 14]
  telephone: 0.2
  coding: 0.05
optimizer: {rate: 0.003, muon_rate: 0.01, weight_decay: 0.1}
schedule: {warmup: 100, cooldown: 0.7}
moving_average: 0.995
steps: 20000
epoch_steps: 1000
valid_items: 40
precision: auto
