"""`Transcriber`: a conversation in, who said what out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from sonoprism.audio import Audio
from sonoprism.audio.source import Progress
from sonoprism.outputs import Outputs, Protected
from sonoprism.outputs.names import track_labels
from sonoprism.outputs.ownership import Paths
from sonoprism.outputs.values import Turn
from sonoprism.separation.blocks import resampled
from sonoprism.separation.conversation import Conversation
from sonoprism.separation.files import FileJob
from sonoprism.separation.options import FilePath, Reading, Separating
from sonoprism.separation.progress import Pass
from sonoprism.separation.samples import is_path
from sonoprism.separation.separator import Separator
from sonoprism.speakers import Speakers
from sonoprism.transcribe.models import require_transcribe
from sonoprism.transcribe.passages import MARGIN, RATE, passages
from sonoprism.transcribe.segments import Segment, Word, sentences
from sonoprism.transcribe.transcript import Transcript, write_transcript
from sonoprism.transcribe.whisper import Whisper

LISTENING = 0.15  # the share of the time before Whisper starts
ENOUGH_TO_DETECT = 6 * RATE  # someone who says less is taken to speak the language heard most so far


class Transcriber:
    """Writes down what each person says, also where they talk at once.

    `audio`, `speakers`, `voices` and `turns` are what `Separator` takes. `language` is a code such as `en`,
    or a name; by default it is detected for each person.
    """

    def __init__(self, separator: Separator, whisper: Whisper) -> None:
        self.separator, self.whisper = separator, whisper

    @classmethod
    def load(
        cls,
        asr: FilePath | None = None,
        model: FilePath | None = None,
        *,
        engine: str = "fast",
        device: str | torch.device = "auto",
        precision: str = "float32",
        threads: int | None = None,
    ) -> Self:
        """`asr` is a size of Whisper, a Hugging Face repository or a folder. The rest are the separator's."""
        require_transcribe()
        separator = Separator.load(model, engine=engine, device=device, precision=precision, threads=threads)
        return cls(separator, Whisper(asr, separator.device, threads))

    def transcribe(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        language: str | None = None,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: int | None = None,
        stream: int | None = None,
        scratch: FilePath | None = None,
        progress: Progress | None = None,
    ) -> Transcript:
        """Transcribe a whole recording. Long working data goes in `scratch`."""
        language = self.whisper.check_language(language)
        conversation = self.separator.listen(
            audio,
            sample_rate,
            speakers=speakers,
            voices=voices,
            turns=turns,
            start=start,
            duration=duration,
            channel=channel,
            stream=stream,
            scratch=scratch,
            progress=progress and (lambda done, total: progress(done * LISTENING, total)),
        )
        return self._write_down(
            conversation, language, Pass(progress, conversation.source.seconds, LISTENING)
        )

    def write_down(
        self, conversation: Conversation, *, language: str | None = None, progress: Progress | None = None
    ) -> Transcript:
        """Transcribe what `Separator.listen` gave, with whatever names and merges it has had since."""
        bar = Pass(progress, conversation.source.seconds)
        return self._write_down(conversation, self.whisper.check_language(language), bar)

    def transcribe_file(
        self,
        path: FilePath,
        folder: FilePath,
        *,
        language: str | None = None,
        speakers: Speakers = None,
        voices: Mapping[str, Any] | None = None,
        turns: FilePath | None = None,
        sample_rate: int | None = None,
        start: float = 0.0,
        duration: float | None = None,
        channel: int | None = None,
        stream: int | None = None,
        stem: str | None = None,
        overwrite: bool = False,
        protect: Paths = (),
        progress: Progress | None = None,
    ) -> Outputs:
        """Write what the command writes for one file, in constant memory. Files in `protect` are kept."""
        wanted = Separating(speakers, voices or {}, turns)
        settings = self.separator.call_settings(
            Reading(sample_rate, start, duration, channel, stream), wanted
        )
        inputs = Protected(
            protect, [Path(file) for file in (turns, *wanted.voices.values()) if is_path(file)]
        )

        def produce(scratch: Path) -> Transcript:
            return self.transcribe(
                path,
                sample_rate,
                language=language,
                speakers=speakers,
                voices=voices,
                turns=turns,
                start=start,
                duration=duration,
                channel=channel,
                stream=stream,
                scratch=scratch,
                progress=progress,
            )

        job = FileJob(Path(path), Path(folder), stem, overwrite=overwrite, protect=inputs)
        return write_transcript(
            job, settings | self._settings(self.whisper.check_language(language)), produce
        )

    def _write_down(self, conversation: Conversation, language: str | None, bar: Pass) -> Transcript:
        """The stages, in order."""
        source, turns, speakers = conversation.source, conversation.turns, _speakers(conversation)
        words, languages = self._hear(conversation, language, bar)
        segments = [
            Segment(speakers[track], track, tuple(sentence), languages[track], _doubtful(sentence, doubts))
            for track, own in words.items()
            for doubts in [[turn for turn in turns if turn.track == track and turn.doubtful]]
            for sentence in sentences(own)
        ]
        segments.sort(key=lambda segment: (segment.start, segment.track))
        bar.reached(source.seconds)
        # The separator's notices speak of tracks, and a transcript has none.
        notices = [
            notice.partition(", so the ")[0] if notice.endswith(" tracks are silent") else notice
            for notice in conversation.notices
        ]
        notices += ["no words were heard"] * (bool(turns) and not segments)
        settings = {**conversation.settings, **self._settings(language)}
        settings |= {"edits": conversation.edits} if conversation.edits else {}
        return Transcript(
            segments, speakers, notices, source, conversation.model, self.whisper.name, settings
        )

    def _hear(
        self, conversation: Conversation, language: str | None, bar: Pass
    ) -> tuple[dict[int, list[Word]], dict[int, str]]:
        """The words and the language of each track."""
        words: dict[int, list[Word]] = defaultdict(list)
        languages: dict[int, str] = {}
        heard = Counter[str]()  # samples of each language
        rendering = conversation.render(False, Pass())
        # Whisper minds noise less than what removing it does to a voice, so only other people are taken out.
        blocks = (tracks + (mixture - tracks.sum(0)) for mixture, tracks in rendering.pieces)
        speech, done = sum(turn.end - turn.start + 2 * MARGIN for turn in rendering.turns), 0.0
        for passage in passages(resampled(blocks, rendering.rate, RATE), rendering.turns) if speech else []:
            bar.reached(bar.seconds * min(done / speech, 0.99))
            known = language or languages.get(passage.track)
            if not known and heard and passage.samples < ENOUGH_TO_DETECT:
                known = heard.most_common(1)[0][0]
            said, spoken = self.hear_passage(passage.audio, known)
            if said:  # the language of a sound with no words is a guess
                words[passage.track] += passage.placed(said)
                languages[passage.track] = spoken
                heard[spoken] += passage.samples
            done += passage.samples / RATE
        return words, languages

    def hear_passage(self, audio: Audio, language: str | None) -> tuple[list[Word], str]:
        return self.whisper.hear(audio, language)

    def _settings(self, language: str | None) -> dict[str, Any]:
        return {"asr_sha256": self.whisper.sha256, "language": language}


def _speakers(conversation: Conversation) -> list[str]:
    """Those with no name have the number that their track's file would have."""
    names = conversation.names[: conversation.people]
    labels = track_labels(names)
    return [
        f"Speaker {label}" if label.isdecimal() else name or label
        for name, label in zip(names, labels, strict=True)
    ]


def _doubtful(words: Sequence[Word], doubts: Sequence[Turn]) -> bool:
    middle = (words[0].start + words[-1].end) / 2
    return any(turn.start <= middle <= turn.end for turn in doubts)
