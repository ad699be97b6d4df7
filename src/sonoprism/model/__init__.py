"""TF-Locoformer in plain PyTorch (Saijo et al., 2024). Nothing here imports the rest of Sonoprism."""
