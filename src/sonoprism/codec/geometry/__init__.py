"""What kernels, strides and pitches alone say. Nothing here imports torch."""
