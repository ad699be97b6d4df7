# Fine-tunes whichever model --init names, with the loss that suits it.
seconds: 4
batch: 4
mixing:
  level_db: 7
  speed: [0.95, 1.05]
  equalizer_db: 3
  lone: 0.1
  partial: 0.15
  turns: 0.1
  noise: 0.5
  snr_db: [0, 30]
  room: 0.1
  telephone: 0.1
optimizer: {rate: 0.0001}
schedule: {warmup: 50, cooldown: 0.5}
moving_average: 0.99
steps: 1000
epoch_steps: 200
valid_items: 50
precision: auto
