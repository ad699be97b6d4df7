"""Loading and saving networks."""
