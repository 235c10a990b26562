"""The page's components and where they lie. `page.py` says what they do."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from c2r.generation.options import CONTROLS
from c2r.generation.presets import PRESETS
from c2r.ui.panels import ASSETS
from c2r.ui.settings import FORMATS, Settings

MODELS_OWN = "the model's"


class Layout:
    """Create it inside a `gr.Blocks`. `fields` has a component for each field of `Settings`."""

    def __init__(self, defaults: Settings, models: Sequence[str]) -> None:
        self.fields: dict[str, Any] = {}
        self.panels: dict[str, gr.HTML] = {}
        self._defaults = defaults
        _html("<h1>c2r</h1><span class='quiet'>Coarse video in, photoreal video out.</span>", elem_id="title")
        with gr.Row(elem_id="workspace"):
            with gr.Column(elem_id="main"):
                self._first_view(models)
            with gr.Column(elem_id="results"):
                for name in ("status", "viewer", "gallery"):
                    self._panel(name, "panels.js")
            with gr.Column(elem_id="options"):
                with gr.Accordion("Stills", open=False):
                    self._stills()
                with gr.Accordion("Masks and mattes", open=False):
                    self._mattes()
                with gr.Accordion("Part of the shot", open=False) as self.part:
                    self._part()
                with gr.Accordion("Control", open=False):
                    self._control()
                with gr.Accordion("Sampling and LoRAs", open=False):
                    self._sampling()
                with gr.Accordion("Delivery", open=False):
                    self._delivery()

    def _first_view(self, models: Sequence[str]) -> None:
        self._files("video", "Shot: a video, an image or frames")
        self._add("prompt", gr.Textbox, "Prompt", placeholder="What the result should show", lines=2)
        with gr.Row():
            self._add("model", gr.Dropdown, "Model", choices=list(models), allow_custom_value=True, scale=3)
            self._text("seeds", "Seeds", "1 2 3 makes three takes", scale=2)
        self.notice = _html("", elem_id="notice")
        with gr.Row():
            self.generate = gr.Button("Generate", variant="primary", min_width=120)
            self.example = gr.Button("Try the example", min_width=120)

    def _stills(self) -> None:
        self._files("reference", "Reference: gives the look")
        self._files("keyframes", "Keyframes: are passed through")
        self._panel("stills")
        info = "One for each keyframe, in order: first, last, or a number that counts from 0"
        self._text("keyframe_numbers", "Keyframes fall on", "first", info=info)

    def _mattes(self) -> None:
        self._panel("painter", "painter.js")
        self._files("mask", "Mask: black is set free")
        self._files("keep", "Matte: white is kept")
        self._panel("mattes")
        self._text("matte_layer", "EXR layer of the mask or matte")

    def _part(self) -> None:
        with gr.Row():
            self._text("frames", "Frames", "all", info="Such as 1020-1035")
            self._text("into", "Into take", "none", info="Its other frames stay")

    def _control(self) -> None:
        self._text("strength", "Strength", MODELS_OWN, info="0 ignores the shot. For plain Wan, it is the noise level")
        for name, label in {"control_start": "Control starts at", "control_end": "Control ends at"}.items():
            self._add(name, gr.Slider, label, minimum=0, maximum=1, step=0.05, info="A share of the steps")
        self._add("control", gr.Radio, "What VACE is shown", choices=[("its default", ""), *CONTROLS])
        self._files("depth", "Z pass, for VACE's depth")
        with gr.Row():
            self._text("layer", "Shot's EXR layer", "beauty")
            self._text("fps", "Rate of numbered frames", MODELS_OWN)

    def _sampling(self) -> None:
        self._add("preset", gr.Dropdown, "Preset", choices=[(MODELS_OWN, ""), *PRESETS], filterable=False)
        with gr.Row():
            for name, label in {"steps": "Steps", "guidance_scale": "Guidance", "shift": "Shift"}.items():
                self._text(name, label, MODELS_OWN)
        self._text("negative_prompt", "Negative prompt", MODELS_OWN, info="What guidance steers away from")
        self._add("hold_colour", gr.Checkbox, "Keep a long shot's colours from drifting")
        info = "FILE[:SCALE], one a line: a path on this machine, or owner/repository/file on the hub"
        self._add("loras", gr.Textbox, "LoRAs", info=info, lines=2)
        with gr.Row():
            self._add("high_noise_loras", gr.Textbox, "For the high-noise expert", lines=2)
            self._add("low_noise_loras", gr.Textbox, "For the low-noise expert", lines=2)

    def _delivery(self) -> None:
        with gr.Row():
            choices = [(format.label, name) for name, format in FORMATS.items()]
            self._add("format", gr.Dropdown, "Format", choices=choices, filterable=False)
            self._text("size", "Generate at", "WxH")
        self._add("match_input", gr.Checkbox, "Match the shot: its size, rate, frame numbers, timecode and sound")
        self._add("every_frame", gr.Checkbox, "Generate every frame, at the shot's rate")
        self._add("record", gr.Checkbox, "Store the text and settings in the video")

    def _add(self, name: str, kind: type, label: str, **options: Any) -> None:
        options = {"value": getattr(self._defaults, name), "min_width": 100} | options
        self.fields[name] = kind(label=label, elem_id=f"field-{name}", interactive=True, **options)

    def _text(self, name: str, label: str, placeholder: str = "", **options: Any) -> None:
        self._add(name, gr.Textbox, label, placeholder=placeholder, max_lines=1, **options)

    def _files(self, name: str, label: str) -> None:
        self._add(name, gr.File, label, value=None, file_count="multiple", height=110, elem_classes="upload-field")

    def _panel(self, name: str, script: str | None = None) -> None:
        self.panels[name] = _html("", elem_id=name, js_on_load=script and (ASSETS / script).read_text("utf-8"))


def _html(value: str, elem_id: str, js_on_load: str | None = None) -> gr.HTML:
    return gr.HTML(value, apply_default_css=False, elem_classes="panel-html", elem_id=elem_id, js_on_load=js_on_load)
