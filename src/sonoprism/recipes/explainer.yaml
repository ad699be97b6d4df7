# The lighter form: depthwise convolutions, and complex masks in place of spectra.
extends: paper-m
model:
  sample_rate: 16000
  n_fft: 512
  hop: 256
  form: mask
  depthwise: true
  dim: 48
  blocks: 8
  hidden: [192, 192]
  attention_dim: 48
