# The speaker embedding that tells who is who. It needs a folder for each speaker.
model: {kind: voiceprint, size: 192}
initialization: xavier
seconds: 1.5
batch: 64
mixing:
  equalizer_db: 4
  noise: 0.4
  snr_db: [8, 30]
  room: 0.35
  telephone: 0.3
  coding: 0.1
optimizer: {rate: 0.003, muon_rate: 0.01, weight_decay: 0.1}
schedule: {warmup: 100, cooldown: 0.6}
moving_average: 0.99
steps: 10000
epoch_steps: 1000
valid_items: 30
precision: auto
