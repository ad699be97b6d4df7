"""A recording that has been separated. Its people can be renamed, merged and counted again at little cost."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sonoprism.audio.source import Progress, Source
from sonoprism.audio.spool import Spool
from sonoprism.audio.stream import BLOCK_SECONDS
from sonoprism.background import ahead
from sonoprism.devices import thread_count
from sonoprism.errors import SonoprismError
from sonoprism.model.config import Thresholds
from sonoprism.outputs import Outputs, check_name
from sonoprism.outputs.names import folded
from sonoprism.outputs.values import Piece, Rendering, Turn
from sonoprism.separation.counting import count_people
from sonoprism.separation.files import FileJob
from sonoprism.separation.hearing import Heard
from sonoprism.separation.options import FilePath
from sonoprism.separation.progress import Pass
from sonoprism.separation.render import gated, restore, route
from sonoprism.separation.result import Separation
from sonoprism.speakers import Count, Speakers
from sonoprism.speakers.frames import FRAMES_A_SECOND
from sonoprism.speakers.people import People
from sonoprism.speakers.voices import Voices, named


@dataclass(frozen=True, eq=False, repr=False)
class Conversation:
    """`Separator.listen` gives one. It never changes: each edit gives another. Tracks count from 0."""

    source: Source
    channel: int | None  # None for the downmix
    local: Spool  # the mixture and the streams, at the model's rate
    model_rate: int
    heard: Heard
    found: People
    count: Count
    thresholds: Thresholds
    voices: Voices = field(default_factory=dict)
    threads: int | None = None
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    edits: tuple[tuple[Any, ...], ...] = ()

    @property
    def people(self) -> int:
        return len(self.found.names)

    @property
    def names(self) -> list[str | None]:
        """One for each track. Spare tracks, which are silent, come after those of the people."""
        spare = self.count.clamp(self.heard.shape[0]) - self.people
        return [*self.found.names, *[None] * spare]

    @property
    def turns(self) -> list[Turn]:
        return [replace(turn, end=min(turn.end, self.source.seconds)) for turn in self.found.turns]

    @property
    def notices(self) -> list[str]:
        notices = self.source.notices + (self.source.downmix_notices() if self.channel is None else [])
        where = f" in channel {self.channel}" if self.channel else ""
        if not self.found.turns:
            notices.append(f"nobody speaks{where}, so the tracks are silent")
        elif self.people < self.count.fewest:
            notices.append(f"only {self.people} could be told apart{where}, so the other tracks are silent")
        return notices + list(self.found.notices)

    def with_speakers(self, speakers: Speakers) -> Self:
        """Find the people again. Each name goes to whoever sounds most like its holder; merges are undone."""
        count = Count.of(speakers)
        holders = {name: sums for name, sums in zip(self.found.names, self.found.sums, strict=True) if name}
        found = named(
            count_people(self.heard, count, self.thresholds), {**self.voices, **holders}, self.thresholds
        )
        return replace(self, found=found, count=count, edits=(*self.edits, ("speakers", asdict(count))))

    def renamed(self, track: int, name: str | None) -> Self:
        """With None or an empty name, the track goes by its number."""
        self._check(track)
        names = list(self.found.names)
        names[track] = name = check_name(name) if name and name.strip() else None
        if name and sum(folded(other) == folded(name) for other in names if other) > 1:
            raise SonoprismError(f"another track is named {name}. If they are one person, merge them")
        found = replace(self.found, names=tuple(names))
        return replace(self, found=found, edits=(*self.edits, ("renamed", track, name)))

    def merged(self, keep: int, other: int) -> Self:
        """Two people become one, on the earlier of their tracks, with the name of `keep` if it has one."""
        self._check(keep, other)
        if keep == other:
            raise SonoprismError("choose two different people to merge")
        count = Count(min(self.count.fewest, self.people - 1), self.count.most)
        edits = (*self.edits, ("merged", keep, other))
        return replace(self, found=self.found.merged(keep, other), count=count, edits=edits)

    def tracks(self, *, gate: bool = False, progress: Progress | None = None) -> Separation:
        """The sound, in memory."""
        return Separation.collect([self.render(gate, Pass(progress, self.source.seconds))])

    def save(
        self,
        folder: FilePath,
        stem: str | None = None,
        *,
        format: str = "wav",
        gate: bool = False,
        loudness: float | None = None,
        residual: bool = False,
        report: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Outputs:
        """Write what the command would, in constant memory."""
        path, bar = self.source.recording.path, Pass(progress, self.source.seconds)
        job = FileJob(
            path,
            Path(folder),
            stem,
            format,
            residual,
            report,
            overwrite,
            (),
            progress,
            loudness,
            thread_count(self.threads),
        )
        settings = {**self.settings, "gate": gate} | ({"edits": self.edits} if self.edits else {})
        return job.run("separate", self.model, settings, lambda _: (self.source, [self.render(gate, bar)]))

    def render(self, gate: bool, bar: Pass) -> Rendering:
        rate, names = self.source.recording.rate, self.names
        owners = gated(self.found.owners, self.found.turns) if gate else self.found.owners

        def pieces() -> Iterator[Piece]:
            local, samples = self.local.blocks(BLOCK_SECONDS * self.model_rate), 0
            threads = thread_count(self.threads)
            restored = restore(self.source.mono(self.channel), local, self.model_rate, rate, threads)
            for mixture, streams in ahead(restored, threads):
                tracks = route(streams, owners, len(names), samples * FRAMES_A_SECOND / rate, rate)
                bar.reached((samples := samples + tracks.shape[1]) / rate)
                yield Piece(mixture, tracks)

        channel = self.channel or self.source.chosen_channel
        return Rendering(pieces(), rate, names, self.turns, channel, self.notices)

    def _check(self, *tracks: int) -> None:
        for track in tracks:
            if track not in range(self.people):
                raise SonoprismError(
                    f"nobody is on track {track!r}: there are {self.people} people, counted from 0"
                )
