"""The parts of a demo's page, as marimo elements."""

import base64
import html
from collections.abc import Mapping
from functools import partial
from typing import Any

import marimo as mo

from bayesadapt import demos
from bayesadapt.demos import tables
from bayesadapt.demos.lesson import FORMATS, Control


def _line(text: str) -> str:
    """Undo the source's line breaks, since Markdown would read indented lines as code."""
    return " ".join(text.split())


def _link(name: str, text: str) -> str:
    return f'<a href="?demo={name}" target="_self">{html.escape(text)}</a>'


def contents() -> mo.Html:
    items = [
        f"{i}. **{_link(name, demos.load(name).title)}**<br>{_line(demos.load(name).setting)}"
        for i, name in enumerate(demos.NAMES, 1)
    ]
    return mo.md("\n\n".join(["# Bayesian adaptation in six demos", *items]))


def _element(control: Control) -> Any:
    if isinstance(control.default, str):
        return mo.ui.radio(control.values, control.default, inline=True, label=control.label)
    return mo.ui.slider(
        steps=list(control.values), value=control.default, label=control.label, show_value=True
    )


def controls(name: str) -> mo.ui.dictionary:
    return mo.ui.dictionary({key: _element(c) for key, c in demos.load(name).controls.items()})


def header(name: str, elements: mo.ui.dictionary) -> mo.Html:
    lesson = demos.load(name)
    text = mo.md(f"## {demos.NAMES.index(name) + 1}. {lesson.title}\n\n{_line(lesson.setting)}")
    row = mo.hstack(list(elements.values()), justify="start", wrap=True, gap=1)
    return mo.vstack([text, row], gap=1)


def figure(name: str, values: Mapping[str, Any]) -> mo.Html:
    """The picture, and buttons that make each file only when they are pressed."""
    lesson = demos.load(name)
    data = base64.b64encode(lesson.picture("svg", **values)).decode()
    settings = ", ".join(f"{lesson.controls[key].label}: {value}" for key, value in values.items())
    picture = mo.image(
        f"data:image/svg+xml;base64,{data}", alt=f"{lesson.title}. {settings}", width="100%"
    )
    makers = {format: partial(lesson.picture, format, **values) for format in FORMATS}
    if lesson.animated:
        makers["gif"] = partial(lesson.animation, **values)
    buttons = [
        mo.download(make, f"{name}.{kind}", label="Animation" if kind == "gif" else kind.upper())
        for kind, make in makers.items()
    ]
    remake = f" `{tables.COMMAND} {name}` remakes the table." if lesson.tabulate else ""
    source = mo.md(f"<small>{lesson.source}{remake}</small>")
    saving = mo.hstack(buttons, justify="end")
    return mo.vstack([picture, mo.hstack([source, saving], align="center")])


def guidance(name: str) -> mo.Html:
    lesson = demos.load(name)
    exercises = "\n".join(f"{i}. {_line(text)}" for i, text in enumerate(lesson.exercises, 1))
    columns = [
        mo.md(f"### What to look for\n\n{_line(lesson.look_for)}"),
        mo.md(f"### Exercises\n\n{exercises}"),
    ]
    links = [
        f"**{i}. {other}**" if other == name else _link(other, f"{i}. {other}")
        for i, other in enumerate(demos.NAMES, 1)
    ]
    menu = mo.md(" · ".join([_link("", "All demos"), *links]))
    return mo.vstack([mo.hstack(columns, widths="equal", gap=2), menu], gap=1)
