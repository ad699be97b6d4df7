"""Who is who: from the speech in a network's streams to people. Importing this does not import torch."""

from sonoprism.speakers.count import MOST_SPEAKERS, Count, Speakers

__all__ = ["MOST_SPEAKERS", "Count", "Speakers"]
