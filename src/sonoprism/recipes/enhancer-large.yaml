# An enhancer to grow from separator-large. It has not been trained.
extends: enhancer
model: {blocks: 6, hidden: [192, 192], heads: 4, attention_dim: 128}
steps: 100000
