"""Removing bleed: the microphones of one recording in, and each with only its own talker out.

calls        `debleed` and `debleed_files`
pipeline     the stages, in order
offset, clocks      where each recorder started, and how fast it ran
coupling     which microphones have a talker, and how loudly each reaches the others
cancelling   a passage at a time: guess the voices (masking), and subtract their bleed (paths)
guessing     the separator, for the time in which a talker's own microphone is not recording
"""

from sonoprism.debleed.calls import Debled, debleed, debleed_files

__all__ = ["Debled", "debleed", "debleed_files"]
