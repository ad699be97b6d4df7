"""From a recording of any length to its tracks: chunking, levels, speaker tracking and output files."""
