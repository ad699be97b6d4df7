"""Training and fine-tuning: recipes, losses, the optimiser and the loop."""
