"""`Separator`: a conversation in, one track for each person out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from sonoprism.audio.source import Progress, Source
from sonoprism.audio.spool import Spool, spooled
from sonoprism.checkpoint import DEFAULT_SEPARATOR, load_network, load_voiceprint
from sonoprism.checkpoint.catalogue import GROWN_SEPARATOR
from sonoprism.devices import thread_count, using_threads
from sonoprism.errors import AudioError, ModelError, SonoprismError
from sonoprism.model.config import VoiceprintConfig
from sonoprism.model.voiceprint import Voiceprint
from sonoprism.outputs import Outputs, Protected
from sonoprism.outputs.labels import Label, read_turns, turns_of
from sonoprism.outputs.manifest import file_digest
from sonoprism.outputs.ownership import Paths
from sonoprism.outputs.values import Rendering
from sonoprism.separation.activity import Detect
from sonoprism.separation.cascade import SCREEN_CHUNKS, SHORTEST, Screen, cascaded_streams
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.counting import count_people
from sonoprism.separation.detector import Detector
from sonoprism.separation.files import FileJob
from sonoprism.separation.following import Follower, Tracking, turn_within
from sonoprism.separation.hearing import Listener
from sonoprism.separation.live import LiveSeparator, Pace
from sonoprism.separation.options import Channel, FilePath, Reading, Separating
from sonoprism.separation.pipeline import Pipeline, weights_digest
from sonoprism.separation.progress import Pass
from sonoprism.separation.raw import one_pass, turns_in
from sonoprism.separation.result import Separation
from sonoprism.separation.samples import Samples, is_path, sample_digest
from sonoprism.speakers import Count, Speakers
from sonoprism.speakers.given import boundaries, check_turns, follow_turns
from sonoprism.speakers.voices import Voices, named

LISTENING, NETWORK = 0.95, 0.85  # the shares of the time before rendering, and of that, in the network
SCREENING = 0.2  # of the networks' time in a cascade, the small one's share


class Separator(Pipeline):
    """Gives each person in a recording a track.

    `audio` is a path; an array or tensor, (samples,) or (channels, samples); or an iterator of those.
    `speakers` is their number, or (fewest, most). `voices` maps a name to a sample of that voice: a path, or
    (array, rate). `turns` is a file of RTTM or Audacity labels for the tracks to follow.
    """

    default_model = DEFAULT_SEPARATOR
    tracking = Tracking()
    pace = Pace(past=2.0, step=0.8, ahead=0.8, fade=0.8)  # of `live`

    cascade = False  # whether the network hears only where a small one finds overlaps

    @classmethod
    def load(
        cls,
        model: FilePath | None = None,
        *,
        engine: str = "fast",
        device: str | torch.device = "auto",
        precision: str = "float32",
        threads: int | None = None,
        cascade: bool = False,
    ) -> Self:
        """Load a bundled or official name, one of our checkpoints, or an ESPnet .pth or folder."""
        separator = super().load(model, engine=engine, device=device, precision=precision, threads=threads)
        separator.cascade = cascade
        return separator

    def listen(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: int | None = None,
        stream: int | None = None,
        scratch: FilePath | None = None,
        progress: Progress | None = None,
    ) -> Conversation:
        """Find the people, and leave their tracks to be made later. Long working data goes in `scratch`."""
        reading = _one_channel(Reading(sample_rate, start, duration, channel, stream))
        wanted = Separating(speakers, voices or {}, turns)
        given, known = _given_turns(turns, audio), self._known_voices(wanted.voices)
        source, folder = reading.open(audio, progress), Path(scratch) if scratch else None
        bar = Pass(progress, source.seconds)
        conversation = self._listen(source, channel, Count.of(speakers), known, given, folder, bar)
        bar.reached(source.seconds)
        return replace(conversation, model=self.name, settings=self.call_settings(reading, wanted))

    def separate(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        gate: bool = False,
        raw: bool = False,
        start: float = 0.0,
        duration: float | None = None,
        channel: Channel = None,
        stream: int | None = None,
        progress: Progress | None = None,
    ) -> Separation:
        """Separate a whole recording into memory."""
        reading = Reading(sample_rate, start, duration, channel, stream)
        wanted = Separating(speakers, voices or {}, turns, gate, raw)
        given, known = _given_turns(turns, audio), self._known_voices(wanted.voices)
        source = reading.open(audio, progress)
        return Separation.collect(
            self._render(source, channel, wanted, known, given, progress), source.notices
        )

    def stream(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        gate: bool = False,
        raw: bool = False,
        start: float = 0.0,
        duration: float | None = None,
        channel: int | None = None,
        stream: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Separation]:
        """Give what `separate` gives, in consecutive parts, in constant memory.

        An iterator is not read to its end first, unless `voices` or `turns` are given. So its number of
        tracks is fixed: the most that `speakers` allows, or else the network's own.
        """
        reading = _one_channel(Reading(sample_rate, start, duration, channel, stream))
        wanted = Separating(speakers, voices or {}, turns, gate, raw)
        given, known = _given_turns(turns, audio), self._known_voices(wanted.voices)
        source = reading.open(audio, progress, live=not (raw or voices or turns))
        if source.live:
            return self._follow(source, channel, wanted, progress)

        def parts() -> Iterator[Separation]:
            yield from _parts(*self._render(source, channel, wanted, known, given, progress))

        return parts()

    def live(self, sample_rate: int, *, speakers: Speakers = None, gate: bool = False) -> LiveSeparator:
        """A stream to `push` blocks into as they happen. It gives their tracks within its `latency`.

        It has as many tracks as `speakers` allows at most, or else as the network has.
        """
        follower = self._follower(sample_rate, speakers, gate)
        return LiveSeparator(self._streams, self.pace, self.threads, follower)

    def separate_file(
        self,
        path: FilePath,
        folder: FilePath,
        *,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        gate: bool = False,
        raw: bool = False,
        sample_rate: int | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: Channel = None,
        stream: int | None = None,
        stem: str | None = None,
        format: str = "wav",
        loudness: float | None = None,
        residual: bool = False,
        report: bool = False,
        overwrite: bool = False,
        protect: Paths = (),
        progress: Progress | None = None,
    ) -> Outputs:
        """Write what the command writes for one file, in constant memory. Files in `protect` are kept."""
        reading = Reading(sample_rate, start, duration, channel, stream)
        wanted = Separating(speakers, voices or {}, turns, gate, raw)
        if raw and format != "wav":
            raise AudioError("raw output is always float WAV")
        if raw and loudness is not None:
            raise SonoprismError("raw gives the network's own output, so it takes no loudness")
        given, known = _given_turns(turns, path), self._known_voices(wanted.voices)
        inputs = Protected(
            protect, [Path(file) for file in (turns, *wanted.voices.values()) if is_path(file)]
        )

        def produce(scratch: Path) -> tuple[Source, Sequence[Rendering]]:
            source = reading.open(path, progress)
            return source, self._render(source, channel, wanted, known, given, progress, scratch)

        job = FileJob(
            Path(path),
            Path(folder),
            stem,
            format,
            residual,
            report,
            overwrite,
            inputs,
            progress,
            loudness,
            thread_count(self.threads),
        )
        return job.run("separate", self.name, self.call_settings(reading, wanted), produce)

    def _listen(
        self,
        source: Source,
        channel: int | None,
        count: Count,
        voices: Voices,
        given: Sequence[Label] | None,
        scratch: Path | None,
        bar: Pass,
        loudest_first: bool = False,
    ) -> Conversation:
        """The stages, in order. `Conversation.render` is the last."""
        rate, thresholds = self.network.config.sample_rate, self.voiceprint.config.thresholds
        check_turns(given or [], source.seconds)
        local = self._first_stage(source, channel, scratch, bar.part(0, NETWORK))
        with using_threads(self.threads):
            heard = self._listener().hear(local, rate, bar.part(NETWORK, 1), boundaries(given or []), scratch)
        if given is None:
            people = count_people(heard, count, thresholds, loudest_first)
        else:
            people = follow_turns(heard.segments, given, heard.shape, source.seconds, thresholds)
        people = named(people, voices, thresholds)
        return Conversation(
            source, channel, local, rate, heard, people, count, thresholds, voices, self.threads
        )

    def _first_stage(self, source: Source, channel: int | None, scratch: Path | None, bar: Pass) -> Spool:
        """The mixture and the streams, at the model's rate."""
        config, rate = self.network.config, source.recording.rate
        if self.cascade and config.tracks < 2:
            raise ModelError(f"{self.name} gives one track, so it can't part the overlaps of a cascade")
        if not self.cascade or source.seconds < SHORTEST:
            return spooled(bar.counting(self._local(source.mono(channel), rate), config.sample_rate), scratch)
        rough = self.screen.streams_at(source.mono(channel), rate, config.sample_rate)
        screened = spooled(bar.part(0, SCREENING).counting(rough, config.sample_rate), scratch)
        streams = cascaded_streams(screened, self.runner, config, self.chunking)
        return spooled(bar.part(SCREENING, 1).counting(streams, config.sample_rate), scratch)

    @cached_property
    def screen(self) -> Screen:
        """The network that finds the overlaps of a cascade. The grown one misses fewer."""
        bundled = self.name in (DEFAULT_SEPARATOR, GROWN_SEPARATOR)
        network = load_network(DEFAULT_SEPARATOR if bundled else GROWN_SEPARATOR)
        return Screen(
            network, engine=self.engine, device=self.device, threads=self.threads, chunking=SCREEN_CHUNKS
        )

    def _render(
        self,
        source: Source,
        channel: Channel,
        wanted: Separating,
        voices: Voices,
        given: Sequence[Label] | None,
        progress: Progress | None,
        scratch: Path | None = None,
    ) -> list[Rendering]:
        channels = list(range(1, source.recording.channels + 1)) if channel == "each" else [channel]
        bar, count, renderings = Pass(progress, source.seconds), Count.of(wanted.speakers), []
        for index, one in enumerate(channels):
            share = index / len(channels), (index + 1) / len(channels)
            if wanted.raw:
                renderings.append(self._raw(source, one))
                bar.part(*share).reached(source.seconds)
            else:
                listening, last = bar.part(0, LISTENING).part(*share), bar.part(LISTENING, 1).part(*share)
                heard = self._listen(source, one, count, voices, given, scratch, listening, len(channels) > 1)
                renderings.append(heard.render(wanted.gate, last))
        return renderings

    def _raw(self, source: Source, channel: int | None) -> Rendering:
        rate = self.network.config.sample_rate
        piece = one_pass(source.mono(channel), source.recording.rate, self.runner, rate)
        names, turns = [None] * len(piece.sources), turns_in(piece, rate, self.detector)
        notices = source.downmix_notices() if channel is None else []
        return Rendering(iter([piece]), rate, names, turns, channel or source.chosen_channel, notices)

    def _follow(
        self, source: Source, channel: int | None, wanted: Separating, progress: Progress | None
    ) -> Iterator[Separation]:
        rate, samples = source.recording.rate, 0
        pieces = self._streams(Pass(progress).counting(source.mono(channel), rate), rate, live=True)
        for piece, turns in self._follower(rate, wanted.speakers, wanted.gate).follow(pieces, self.tracking):
            yield Separation(piece.sources, rate, piece.mixture, turns, start=samples / rate)
            samples += piece.sources.shape[1]

    def _follower(self, rate: int, speakers: Speakers, gate: bool) -> Follower:
        count = Count.of(self.network.config.tracks if speakers is None else speakers)
        return Follower(self._listener(), rate, count, gate)

    @cached_property
    def voiceprint(self) -> Voiceprint:
        """The speaker embedding, with its thresholds. Assign another to replace it."""
        return load_voiceprint()

    @cached_property
    def detector(self) -> Detect:
        """What tells speech from other sound."""
        return Detector()

    def _listener(self) -> Listener:
        return Listener(self.detector, self.voiceprint, self.device, self.threads)

    @cached_property
    def _samples(self) -> Samples:
        return Samples()

    def _known_voices(self, samples: Mapping[str, Any]) -> Voices:
        return self._samples.embed(samples, self.listen, self.voiceprint)

    def call_settings(self, reading: Reading, wanted: Separating) -> dict[str, Any]:
        return {
            **self.settings(),
            **reading.settings(),
            "voiceprint_sha256": _voiceprint_digest(self.voiceprint, self.voiceprint.config),
            "speakers": asdict(Count.of(wanted.speakers)),
            "voices_sha256": {name: sample_digest(sample) for name, sample in wanted.voices.items()},
            "turns_sha256": file_digest(Path(wanted.turns)) if wanted.turns else None,
            "gate": wanted.gate,
            "raw": wanted.raw,
            "cascade_sha256": self.screen.weights_sha256 if self.cascade and not wanted.raw else None,
        }


@lru_cache(maxsize=1)
def _voiceprint_digest(voiceprint: Voiceprint, config: VoiceprintConfig) -> str:
    """`config` is part of the key, since its thresholds may be replaced."""
    return weights_digest(voiceprint)


def _one_channel(reading: Reading) -> Reading:
    if reading.channel == "each":
        raise AudioError("this takes one channel at a time, not 'each'")
    return reading


def _given_turns(turns: FilePath | None, audio: Any) -> list[Label] | None:
    return turns_of(read_turns(turns), Path(audio).stem if is_path(audio) else "audio") if turns else None


def _parts(rendering: Rendering) -> Iterator[Separation]:
    """Each part's turns count from its own start."""
    spans, samples = np.array([(turn.start, turn.end) for turn in rendering.turns]).reshape(-1, 2), 0
    for mixture, sources in rendering.pieces:
        start, end = samples / rendering.rate, (samples := samples + sources.shape[1]) / rendering.rate
        within = np.flatnonzero((spans[:, 0] < end) & (spans[:, 1] > start))
        turns, names = (
            [turn_within(rendering.turns[i], start, end) for i in within.tolist()],
            list(rendering.names),
        )
        yield Separation(
            sources, rendering.rate, mixture, turns, names, start=start, notices=list(rendering.notices)
        )
