# An enhancer for training on a GPU. It has not been trained yet.
extends: enhancer
model: {bands: [[8, 8], [4, 16], [2, 64], [1, 256]], hidden: [128, 128], attention_dim: 64}
seconds: 3
batch: 32
steps: 12000
epoch_steps: 3000
compile: true
