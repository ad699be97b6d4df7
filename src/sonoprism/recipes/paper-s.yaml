# Size S. Its attention is as wide as the model, which gives the paper's 5.0 M parameters.
extends: paper-m
model: {dim: 96, blocks: 4, hidden: [256, 256], attention_dim: 96}
