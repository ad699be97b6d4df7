"""Corpora for training and scoring: one manifest type, the layouts that give it, and mixing on the fly."""
