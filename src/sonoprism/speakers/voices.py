"""Naming people from samples of their voices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sonoprism.model.config import Thresholds
from sonoprism.outputs.names import folded
from sonoprism.speakers.embedding import unit
from sonoprism.speakers.people import People

type Voices = Mapping[str, np.ndarray]  # each name's embedding


def named(people: People, voices: Voices, thresholds: Thresholds) -> People:
    """The most alike pair of a sample and a person is matched first. A name that was given stays."""
    names, notices = list(people.names), list(people.notices)
    taken = {folded(name) for name in names if name}
    waiting = {
        name: unit(people.sums) @ unit(voice) for name, voice in voices.items() if folded(name) not in taken
    }
    for name, alike in sorted(waiting.items(), key=lambda item: -item[1].max(initial=-1)):
        if alike.max(initial=-1) < thresholds.known_voice:
            notices.append(f"nobody sounds like the sample of {name}, so no track has that name")
        elif (holder := names[track := int(alike.argmax())]) and not holder.isdecimal():
            notices.append(f"the sample of {name} is most like {holder}, so no track has that name")
        else:
            names[track] = name
    return replace(people, names=tuple(names), notices=tuple(notices))
