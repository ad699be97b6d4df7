"""Move a note or a tone inside a latent, and judge the file that comes out."""
