# Size M with the authors' schedule, for wsj0-2mix and Libri2Mix. For dynamic mixing, set mixing.remix=true.
model: {dim: 128, blocks: 6, hidden: [384, 384], kernel: 4, heads: 4, groups: 4, n_fft: 128, hop: 64}
initialization: xavier
loss: si_snr
seconds: 4
batch: 4
optimizer: {rate: 0.001, weight_decay: 0.01, clip: 5}
schedule: {warmup: 4000, halve_after: 3, stop_after: 10}
epochs: 150
average_best: 5
