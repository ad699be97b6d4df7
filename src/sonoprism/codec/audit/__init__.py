"""Measure what an encoder confuses and blurs, and say how sure each figure is."""
