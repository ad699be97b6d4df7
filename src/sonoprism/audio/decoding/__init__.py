"""From a file's bytes to samples on a timeline: `parts`, then `frames`, then `timeline`.

FFmpeg does the decoding. `chunks`, `ogg` and `tags` read only the few lengths that it gets wrong or hides.
"""
