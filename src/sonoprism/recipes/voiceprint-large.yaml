# A speaker embedding with 2-D patterns, for a GPU. It has not been trained.
model: {kind: voiceprint, channels: 224, size: 192, pattern_channels: 48}
initialization: zero_branches
seconds: 1.5
batch: 128
mixing:
  equalizer_db: 4.5
  noise: 0.45
  snr_db: [4, 28]
  babble: 0.1
  room: 0.4
  direct_db: [-4, 14]
  telephone: 0.2
  coding: 0.06
optimizer: {rate: 0.003, muon_rate: 0.008, weight_decay: 0.1}
schedule: {warmup: 100, cooldown: 0.7}
moving_average: 0.998
steps: 60000
epoch_steps: 2500
valid_items: 30
precision: auto
compile: true
