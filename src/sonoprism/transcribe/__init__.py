"""Who said what: each person's turns, from their own track, through Whisper.

transcriber  the public calls, and the stages in order
passages     tracks -> each person's speech, in the lengths that Whisper hears
whisper      a passage -> timed words
models       finding and downloading a Whisper
segments     words -> sentences, and the cues of subtitles
transcript   the result, and its files
formats      one writer for each of text, SRT and WebVTT
"""

DEFAULT_ASR = "openai/whisper-small"
