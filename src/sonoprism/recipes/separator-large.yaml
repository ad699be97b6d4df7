# A separator at three times the cost, for more speech and GPU time than we had. It has not been trained.
extends: separator
model: {blocks: 9, hidden: [192, 192], heads: 4, attention_dim: 128}
steps: 300000
