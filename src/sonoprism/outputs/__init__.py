"""The files that Sonoprism writes: their names, their formats, and how they reach the user's folder.

batch        the inputs of a command, each with a stem of its own
names        what a recording's files are called
plan         renderings -> sound files and their entries in the manifest
sound, labels, manifest    one writer for each kind of file
loudness     the gain and the limiter that bring a track to a loudness
ownership    which files are inputs, and which are ours
destination  what may be replaced, and the publishing of a finished stage
"""

from sonoprism.outputs.manifest import Manifest, Outputs
from sonoprism.outputs.names import check_name
from sonoprism.outputs.ownership import Protected

__all__ = ["Manifest", "Outputs", "Protected", "check_name"]
