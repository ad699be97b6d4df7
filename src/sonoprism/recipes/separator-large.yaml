# A separator for training on a GPU, with wider augmentation. It has not been trained yet.
extends: separator
model: {bands: [[8, 8], [4, 16], [2, 64], [1, 256]], hidden: [128, 128], attention_dim: 64}
batch: 32
mixing: {speed: [0.8, 1.25], equalizer_db: 6, noise: 0.3, room: 0.2, telephone: 0.4, coding: 0.1}
steps: 30000
epoch_steps: 3000
compile: true
