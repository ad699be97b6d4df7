"""Whisper, through transformers: up to 30 s of one person's speech in, timed words out."""

import hashlib
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import numpy as np
import torch

from sonoprism.audio import Audio
from sonoprism.devices import is_out_of_memory, resolve_device, using_threads
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.hub import quiet
from sonoprism.outputs.manifest import file_digest
from sonoprism.transcribe import DEFAULT_ASR
from sonoprism.transcribe.models import download_whisper, require_transcribe
from sonoprism.transcribe.passages import MARGIN, RATE, halves
from sonoprism.transcribe.segments import Word

LEVEL = 0.05  # RMS. Whisper's features vary with the level, and it misses very quiet speech
PROMPT = 4  # tokens: the start, the language, the task, and "no timestamps"
TOKENS_A_SECOND = 25  # above fast speech in a script that takes a token for each byte
LOOPING = 2.4  # OpenAI's bound on how well zlib compresses text that is not a loop
NO_SPEECH, UNSURE = 0.6, -1.0  # and on the chance of no speech, and the mean log probability of a token
SHORTEST_HALVED = 6 * RATE
LONGEST_WORD = 1.5  # seconds. The alignment gives a pause to the word that follows it
UNSPACED = {"zh", "ja", "th", "lo", "my", "yue", "km", "bo"}  # languages written with no spaces


def language_code(language: str | None) -> str | None:
    """From a code (`en`, `pt-BR`) or a name in English. None and `auto` ask for detection."""
    require_transcribe()
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    text = (language or "").strip().lower()
    if text in ("", "auto"):
        return None
    code = TO_LANGUAGE_CODE.get(text) or text.replace("_", "-").partition("-")[0]
    code = {"jv": "jw", "nb": "no", "fil": "tl"}.get(code, code)  # where Whisper's differ from the usual
    if code not in LANGUAGES:
        raise SonoprismError(
            f"Whisper knows no language {language!r}. Give a code such as en or ja, or a name such as French"
        )
    return code


class Whisper:
    """`name` is a size such as `small`, a Hugging Face repository, or a folder."""

    def __init__(
        self,
        name: str | PathLike[str] | None = None,
        device: str | torch.device = "auto",
        threads: int | None = None,
    ) -> None:
        self.name, self.device, self.threads = fspath(name or DEFAULT_ASR), resolve_device(device), threads
        self.folder = download_whisper(self.name)
        try:
            with quiet("transformers"):
                self._load()
        except Exception as error:  # each file has a parser of its own, with its own errors
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ModelError(f"Can't load {self.name}: {cause}") from error

    def _load(self) -> None:
        from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration, WhisperTokenizer

        dtype = torch.float16 if self.device.type == "cuda" else torch.float32
        model, loading = WhisperForConditionalGeneration.from_pretrained(
            self.folder, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
        if loading["missing_keys"]:
            raise ValueError(f"its weights lack {min(loading['missing_keys'])}")
        self.model: Any = model.to(self.device)
        self.features = WhisperFeatureExtractor.from_pretrained(self.folder)
        self.tokenizer = WhisperTokenizer.from_pretrained(self.folder)
        # The heads that follow time. Where a fine-tuned model names none, OpenAI takes the later layers.
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        named = getattr(self.model.generation_config, "alignment_heads", None) or []
        self.model.generation_config.alignment_heads = [pair for pair in named if pair[0] < layers] or [
            [layer, head] for layer in range(layers // 2, layers) for head in range(heads)
        ]
        tokens = getattr(self.model.generation_config, "lang_to_id", None) or {}
        self.languages = {number: token.strip("<|>") for token, number in tokens.items()}

    @cached_property
    def sha256(self) -> str:
        digests = [file_digest(file) for file in sorted(self.folder.glob("*.safetensors"))]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def check_language(self, language: str | None) -> str | None:
        code = language_code(language)
        if code and code not in (self.languages.values() or ["en"]):
            raise ModelError(f"{self.name} doesn't know the language {code}. Give a model such as turbo")
        return code

    def hear(self, audio: Audio, language: str | None = None) -> tuple[list[Word], str]:
        """The words in (samples,) at `RATE`, and the code of their language, detected if it is not given."""
        try:
            with torch.inference_mode(), using_threads(self.threads), quiet("transformers"):
                return self._hear(audio, language)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(
                f"{self.name} ran out of memory on {self.device}. Give a smaller --asr"
            ) from error

    def _hear(self, audio: Audio, language: str | None) -> tuple[list[Word], str]:
        heard = self._encode(audio)
        if not self.languages:
            language = "en"
        language = (
            language
            or self.languages[int(self.model.detect_language(encoder_outputs=heard["encoder_outputs"])[0])]
        )
        most = min(16 + TOKENS_A_SECOND * len(audio) // RATE, self.model.config.max_target_positions - PROMPT)
        tokens, ends = self._decode(heard, language, max_new_tokens=most)
        text = self.tokenizer.decode(tokens).encode()
        # It has run out of room, or into a loop. OpenAI samples its way out, but then runs differ.
        if len(tokens) >= most - 1 or len(text) > LOOPING * len(zlib.compress(text)):
            if len(audio) >= SHORTEST_HALVED:
                first, second = halves(audio)
                shift, later = len(first) / RATE, self._hear(second, language)[0]
                later = [replace(word, start=word.start + shift, end=word.end + shift) for word in later]
                return self._hear(first, language)[0] + later, language
            tokens, ends = self._decode(heard, language, max_new_tokens=most, no_repeat_ngram_size=4)
        if ends:  # transformers always ends the first token at 0
            following = ends[1] if len(ends) > 1 else len(audio) / RATE
            ends[0] = (min(MARGIN, following) + following) / 2
        return timed_words(self._pieces(tokens, ends), language not in UNSPACED), language

    def _encode(self, audio: Audio) -> dict[str, Any]:
        level = float(np.sqrt(np.mean(np.square(audio, dtype=np.float64)))) or 1.0
        inputs = self.features(
            audio * (LEVEL / level), sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        ).to(self.device, self.model.dtype)
        # Asked for times, `generate` would keep the encoder's attention too: 6 GB in a large model.
        self.model.set_attn_implementation("sdpa")
        encoded = self.model.model.encoder(inputs.input_features)
        return {"encoder_outputs": encoded, "attention_mask": inputs.attention_mask}

    def _decode(self, heard: dict[str, Any], language: str, **limits: int) -> tuple[list[int], list[float]]:
        """The tokens of text, and the time at which each ends."""
        task = {"language": language, "task": "transcribe"} if self.languages else {}
        result = self.model.generate(
            **heard,
            **task,
            **limits,
            num_beams=1,
            return_timestamps=False,
            return_token_timestamps=True,
            force_unique_generate_call=True,
        )
        tokens, ends = result["sequences"][0], result["token_timestamps"][0]
        if self._is_invented(heard, tokens):
            return [], []
        is_text = tokens < self.model.config.eos_token_id
        return tokens[is_text].tolist(), ends[is_text].tolist()

    def _is_invented(self, heard: dict[str, Any], tokens: torch.Tensor) -> bool:
        """Music or a noise that was taken for a turn: Whisper hears no speech, and doubts its own words."""

        def following(given: torch.Tensor) -> torch.Tensor:  # (given, vocabulary) log probabilities
            output = self.model(encoder_outputs=heard["encoder_outputs"], decoder_input_ids=given[None])
            logits: torch.Tensor = output.logits[0]
            return logits.float().log_softmax(-1)

        no_speech = self.model.generation_config.no_timestamps_token_id - 1
        if following(tokens[:1])[0, no_speech].exp() <= NO_SPEECH:
            return False
        chosen = following(tokens[:-1]).gather(1, tokens[1:, None])
        return bool(chosen[tokens[1:] <= self.model.config.eos_token_id].mean() < UNSURE)

    def _pieces(self, tokens: Sequence[int], ends: Sequence[float]) -> Iterator[tuple[str, float]]:
        """Whole characters. A token may hold only some of one's bytes."""
        first = 0
        for last, end in enumerate(ends, 1):
            text = self.tokenizer.decode(tokens[first:last], clean_up_tokenization_spaces=False)
            if not text.endswith("\N{REPLACEMENT CHARACTER}"):
                first = last
                yield text.replace("\N{REPLACEMENT CHARACTER}", ""), end


def timed_words(pieces: Iterator[tuple[str, float]], spaced: bool) -> list[Word]:
    """Joins pieces of text, each with its end, into words. Punctuation takes the pause that it marks."""
    words: list[Word] = []
    start, space = 0.0, True
    for piece, end in pieces:
        text, space = " ".join(piece.split()), space or piece[:1].isspace()
        is_spoken, was_spoken = _is_spoken(text), bool(words) and _is_spoken(words[-1].text)
        stands_alone = not spaced and is_spoken and was_spoken and text[0].isalpha() and not text.isascii()
        if not words or (text and (space or stands_alone)):
            words += [Word(text, start, end if is_spoken else start, space)] * bool(text)
        elif is_spoken:
            began = words[-1].start if was_spoken else start
            words[-1] = replace(words[-1], text=words[-1].text + text, start=began, end=end)
        else:
            words[-1] = replace(words[-1], text=words[-1].text + text)
        start, space = end, (space and not text) or piece[-1:].isspace()
    if not any(_is_spoken(word.text) for word in words):  # "..." or a note of music
        return []
    return [replace(word, start=max(word.start, word.end - LONGEST_WORD)) for word in words]


def _is_spoken(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LNM" for character in text)
