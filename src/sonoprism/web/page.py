"""The page's layout."""

from importlib.resources import files
from typing import Any

import gradio as gr

from sonoprism.codec.presets import PRESETS
from sonoprism.web.running import Runner, notice
from sonoprism.web.tasks import Tasks

HEADER = (
    '<header class="masthead"><h1>Sonoprism</h1>'
    "<p>Untangle voices that talk over each other, or clean up a noisy recording.</p></header>"
)
FORMATS = [("WAV", "wav"), ("FLAC", "flac"), ("MP3", "mp3"), ("Opus", "opus")]
STRENGTHS = [("Full", 0), ("Strong", 24), ("Gentle", 12)]  # the most that noise is turned down by, in dB
DOWNLOADS = "All but stft are downloaded from Hugging Face the first time that you use them."


def appearance() -> dict[str, Any]:
    """Arguments for mounting the page. The fonts are the system's, so there are none to fetch."""
    sans, mono = ["system-ui", "sans-serif"], ["ui-monospace", "monospace"]
    theme = gr.themes.Base(
        primary_hue="blue", neutral_hue="slate", radius_size="lg", font=sans, font_mono=mono
    )
    player = files("sonoprism.report") / "templates"
    styles = (player / "player.css", files("sonoprism.web") / "page.css")
    return {
        "theme": theme.set(button_primary_background_fill="#2563c9", block_info_text_color="*neutral_500"),
        "css": "".join(style.read_text("utf-8") for style in styles),
        "head": f"<script>{(player / 'player.js').read_text('utf-8')}</script>",
        "favicon_path": str(files("sonoprism.web") / "icon.svg"),
        "footer_links": [],
    }


def build_page(tasks: Tasks, runner: Runner) -> gr.Blocks:
    with gr.Blocks(title="Sonoprism", analytics_enabled=False, fill_width=True) as page:
        _html(HEADER)
        with gr.Tab("Separate"):
            controls, output = _panes("Each voice will appear here on its own track, to play and download.")
            with controls:
                upload = _recording()
                with gr.Group():
                    format = gr.Radio(FORMATS, value="wav", label="Save as")
                    gate = gr.Checkbox(label="Mute each track between its turns")
                runner.add_buttons("Separate the voices", tasks.separate, [upload, format, gate], output)
        with gr.Tab("Enhance"):
            controls, output = _panes("The clean recording will appear here, to compare and download.")
            with controls:
                upload = _recording()
                with gr.Group():
                    format = gr.Radio(FORMATS, value="wav", label="Save as")
                    limit = gr.Radio(
                        STRENGTHS, value=0, label="Strength", info="Gentler keeps some of the room."
                    )
                runner.add_buttons("Remove the noise", tasks.enhance, [upload, format, limit], output)
        with gr.Tab("Codecs"):
            _codec_tools(tasks, runner)
    return page


def _codec_tools(tasks: Tasks, runner: Runner) -> None:
    with gr.Tab("Audit a codec"):
        controls, output = _panes("An audit measures which sounds a neural codec confuses or blurs.")
        with controls:
            codec = gr.Radio(list(PRESETS), value="stft", label="Codec", info=DOWNLOADS)
            runner.add_buttons("Audit", tasks.audit, [codec], output)
    with gr.Tab("Edit a pitch"):
        controls, output = _panes("An edit moves a tone or a note by changing the codec's latent.")
        with controls:
            upload = _recording()
            decoders = [name for name in PRESETS if name != "wav2vec2"]
            with gr.Group():
                codec = gr.Radio(decoders, value="stft", label="Codec", info=DOWNLOADS)
                with gr.Row():
                    old = gr.Textbox(label="From", placeholder="A4 or 440", min_width=100, max_lines=1)
                    new = gr.Textbox(label="To", placeholder="C5 or 523", min_width=100, max_lines=1)
                note = gr.Checkbox(label="Move a whole note, with its harmonics")
            runner.add_buttons("Edit", tasks.edit, [upload, codec, old, new, note], output)


def _html(value: str) -> gr.HTML:
    return gr.HTML(value, js_on_load=None, apply_default_css=False)


def _panes(hint: str) -> tuple[gr.Column, gr.HTML]:
    with gr.Row():
        controls = gr.Column(scale=1, min_width=300)
        with gr.Column(scale=2, min_width=320):
            return controls, _html(notice(hint, "note"))


def _recording() -> gr.File:
    """Whatever is recorded becomes the file, so that there is never a doubt about which one is used."""
    upload = gr.File(label="Audio or video", height=170, elem_classes="upload")
    with gr.Accordion("Or record now", open=False):
        with gr.Tab("Microphone"):
            microphone = gr.Audio(
                sources="microphone", type="filepath", show_label=False, editable=False, buttons=[]
            )
        with gr.Tab("Camera"):
            # Only the sound is used, and a large picture makes a slow computer drop the recording's end.
            small = gr.WebcamOptions(constraints={"video": {"width": 320, "height": 240, "frameRate": 15}})
            camera = gr.Video(
                sources="webcam", include_audio=True, webcam_options=small, show_label=False, buttons=[]
            )
    for recorder in (microphone, camera):
        recorder.change(None, [recorder, upload], upload, js="(recorded, file) => recorded ?? file")
    return upload
