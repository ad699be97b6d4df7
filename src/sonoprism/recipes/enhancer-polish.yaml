# The last stage of the bundled enhancer, with --init: laughs, and music among the noises.
extends: enhancer
seed: 1
mixing: {clean_db: 30, laughs: 0.12}
optimizer: {rate: 0.0008, muon_rate: 0.002}
schedule: {warmup: 30, cooldown: 0.9}
