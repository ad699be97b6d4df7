"""The files that Sonoprism writes: their names, their formats, and how they reach the user's folder."""
