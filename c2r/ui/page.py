"""The Gradio page: its events call the workspace, and a timer redraws the panels that have changed."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr
from markupsafe import Markup

from c2r.ui.access import BROWSER_COOKIE
from c2r.ui.layout import Layout
from c2r.ui.panels import Panels
from c2r.ui.settings import FILE_FIELDS
from c2r.ui.workspace import Tab, Workspace

SECONDS_BETWEEN_REDRAWS = 0.5
NAME_THE_TAB = "() => [sessionStorage.c2rTab ??= crypto.randomUUID()]"
"""Session storage lasts through a reload, and each tab has its own."""


def build_page(workspace: Workspace) -> gr.Blocks:
    """Lay the page out, and connect its events."""
    panels = Panels(workspace)

    with gr.Blocks(title="c2r", analytics_enabled=False) as page:
        layout = Layout(workspace.defaults, workspace.generator.models)
        fields, tab_name, drawn = layout.fields, gr.Textbox(visible=False), gr.Textbox(visible=False)
        timer = gr.Timer(SECONDS_BETWEEN_REDRAWS, active=False)

        def on(trigger: Any, act: Callable[..., Any], inputs: Any = (), outputs: Any = (), **options: Any) -> Any:
            """Call `act` with the tab, the event's data and the inputs. Jobs have a queue of their own."""

            def handle(request: gr.Request, event: gr.EventData, name: str, *values: Any) -> Any:
                return act(workspace.tab(request.cookies[BROWSER_COOKIE], name), event, *values)

            options |= {"queue": False, "show_progress": "hidden", "api_visibility": "private"}
            return trigger(handle, [tab_name, *inputs], list(outputs), **options)

        def form(tab: Tab, *names: str) -> dict[Any, Any]:
            values = {name: getattr(tab.settings, name) for name in names or fields}
            return {fields[name]: list(v) or None if name in FILE_FIELDS else v for name, v in values.items()}

        def redraw(tab: Tab, _: Any, digests: str | None) -> dict[Any, Any]:
            html = panels.draw(tab)
            marks = {name: hashlib.sha256(ascii((name, text)).encode()).hexdigest()[:16] for name, text in html.items()}
            changed = {layout.panels[name]: str(html[name]) for name in html if marks[name] not in (digests or "")}
            return changed | {drawn: " ".join(marks.values())}

        def restore(tab: Tab, _: Any) -> dict[Any, Any]:
            return form(tab) | {tab_name: tab.name, timer: gr.Timer(active=True)}

        def edit(name: str, tab: Tab, _: Any, value: Any) -> None:
            workspace.edit(tab, **{name: value})

        def generate(tab: Tab, _: Any, *values: Any) -> None:
            workspace.edit(tab, **dict(zip(fields, values, strict=True)))
            workspace.generate(tab)

        def try_example(tab: Tab, _: Any, model: str) -> dict[Any, Any]:
            workspace.try_example(tab, model)
            return form(tab)

        def reuse(is_redo: bool, tab: Tab, event: Any) -> dict[Any, Any]:
            workspace.reuse(tab, int(event.id), is_redo)
            return form(tab) | ({layout.part: gr.Accordion(open=True)} if is_redo else {})

        def paint(tab: Tab, event: Any) -> dict[Any, Any]:
            workspace.paint(tab, name := "keep" if event.field == "keep" else "mask", event.png)
            return form(tab, name)

        def notice(tab: Tab, _: Any, model: str) -> str:
            text = workspace.generator.notice(model)
            return str(Markup("<p class='note'>{}</p>").format(text)) if text else ""

        loaded = on(page.load, restore, outputs=[*fields.values(), tab_name, timer], js=NAME_THE_TAB)
        on(timer.tick, redraw, [drawn], [*layout.panels.values(), drawn])
        for trigger in (loaded.then, fields["model"].change):
            on(trigger, notice, [fields["model"]], [layout.notice], trigger_mode="always_last")
        for name, field in fields.items():
            # Uploads are read anew for these three, so not for each letter that is typed.
            trigger = field.blur if name in ("layer", "matte_layer", "fps") else field.change
            on(trigger, partial(edit, name), [field], trigger_mode="always_last")
        on(layout.generate.click, generate, fields.values())
        on(layout.example.click, try_example, [fields["model"]], fields.values())
        status, viewer, gallery, painter = (layout.panels[name] for name in ("status", "viewer", "gallery", "painter"))
        on(status.cancel, lambda tab, event: workspace.queue.cancel(tab.browser, event.id), trigger_mode="multiple")
        on(gallery.show, lambda tab, event: workspace.show(tab, int(event.id)), trigger_mode="multiple")
        on(gallery.compare, lambda tab, event: workspace.compare(tab, int(event.id)), trigger_mode="multiple")
        on(viewer.reuse, partial(reuse, False), outputs=[*fields.values(), layout.part])
        on(viewer.redo, partial(reuse, True), outputs=[*fields.values(), layout.part])
        on(painter.paint, paint, outputs=[fields["mask"], fields["keep"]])
    return page
