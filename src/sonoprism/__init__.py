"""Separate overlapping voices, and audit and edit neural audio codecs."""
