# The bundled separator's shape and mixtures, from scratch. Its weights come from separator-grown.
extends: separator-small
model: {blocks: 10, hidden: [96], heads: 4, attention_dim: 64, phase_features: true, filter_frames: 3}
floor_db: -19
mixing:
  clean_db: 25
  lone: 0.1
  partial: 0.1
  turns: 0.08
  handover: 0.05
  noise: 0.18
  room: 0.25
  direct_db: [-3, 12]
  telephone: 0.45
