"""From a file's bytes to samples on a timeline: `parts`, `decoder`, `timed` or `untimed`, and `timeline`.

FFmpeg does the decoding. `chunks`, `ogg`, `flac`, `mp3` and `tags` find only what it gets wrong or hides.
"""
