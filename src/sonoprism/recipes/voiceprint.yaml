# The speaker embedding that keeps each voice on its track. It needs a folder for each speaker.
model: {kind: voiceprint}
initialization: xavier
seconds: 1.5
batch: 48
mixing:
  equalizer_db: 4
  noise: 0.3
  snr_db: [8, 30]
  room: 0.25
  telephone: 0.3
  coding: 0.1
optimizer: {rate: 0.003, muon_rate: 0.01, weight_decay: 0.1}
schedule: {warmup: 100, cooldown: 0.6}
moving_average: 0.99
steps: 2000
epoch_steps: 1000
precision: auto
