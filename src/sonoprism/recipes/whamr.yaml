# Size M for WHAMR!: from noisy, reverberant mixtures to dry voices. The mixing applies only when mixing afresh.
extends: paper-m
model: {n_fft: 256, hidden: [192, 192], kernel: 8}
mixing: {noise: 1, snr_db: [-3, 6], room: 1, dry_targets: true}
