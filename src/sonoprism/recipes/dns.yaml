# Size M for DNS 2020: one voice out of noise. The mixing applies only when mixing afresh.
extends: paper-m
model: {sample_rate: 16000, tracks: 1, n_fft: 256, hop: 128}
loss: multi_resolution
mixing: {noise: 1, snr_db: [-5, 15]}
epoch_steps: 1000
