"""Directives that write the command reference from the code, so that the two cannot differ."""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from bayesncl_book import tables
from bayesncl_lite.cli import build_parser
from bayesncl_lite.config import GROUPS, PRESETS, Config

SETTINGS = dataclasses.fields(Config)


class Table(SphinxDirective):
    has_content = True  # a line for readers of the raw page, left out here

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]]
    ) -> list[nodes.Node]:
        lines = [
            "| " + " | ".join(map(str, row)) + " |"
            for row in (header, ["---"] * len(header), *rows)
        ]
        return self.parse_text_to_nodes("\n".join(lines))


class CommandOptions(Table):
    """Each argument. A command that takes most of the settings gets one row for them."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        command = self.arguments[0]
        (commands,) = (
            a
            for a in build_parser([command])._actions
            if isinstance(a, argparse._SubParsersAction)
        )
        actions = [
            a for a in commands.choices[command]._actions if a.dest != "help"
        ]
        settings = [a for a in actions if a.default is argparse.SUPPRESS]
        if len(settings) < len(SETTINGS) / 2:
            return self.table(("argument", "meaning"), map(self.row, actions))
        rows = [self.row(action) for action in actions if action not in settings]
        taken = {action.dest for action in settings}
        lacking = ", ".join(f"`{s.name}`" for s in SETTINGS if s.name not in taken)
        meaning = "any [setting](#settings)" + f" but {lacking}" * bool(lacking)
        return self.table(
            ("argument", "meaning"), [*rows, ("`--SETTING`", meaning)]
        )

    @staticmethod
    def row(action: argparse.Action) -> tuple[str, str]:
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        name = " ".join([*action.option_strings[:1], str(value)]).strip()
        return f"`{name}`", action.help or " or ".join(action.choices or ())


class Settings(Table):
    def run(self) -> list[nodes.Node]:
        rows = []
        for s in SETTINGS:
            if s.name in GROUPS:
                rows.append((f"**{GROUPS[s.name].capitalize()}**", "", ""))
            allowed = f" ({rule})" if (rule := s.metadata["rule"]) else ""
            rows.append((f"`{s.name}`", s.metadata["meaning"] + allowed, s.default))
        return self.table(
            ("setting", "meaning (values)", "default in `Config`"), rows
        )


class Presets(Table):
    def run(self) -> list[nodes.Node]:
        names = [name for name in PRESETS if name != "photos"]
        values = {
            s.name: [getattr(Config.preset(name), s.name) for name in names]
            for s in SETTINGS
        }
        rows = [
            (f"`{name}`", *row) for name, row in values.items() if len(set(row)) > 1
        ]
        photos = [(f"`{name}`", value) for name, value in PRESETS["photos"].items()]
        return self.table(("setting", *names), rows) + self.table(
            ("setting", "photos"), photos
        )


class Studies(Table):
    def run(self) -> list[nodes.Node]:
        found = tables.studies_run()
        return self.table(tuple(found.columns), list(found.itertuples(index=False)))


def setup(app: Sphinx) -> dict[str, bool]:
    directives = {
        "command-options": CommandOptions,
        "settings": Settings,
        "presets": Presets,
        "studies": Studies,
    }
    for name, directive in directives.items():
        app.add_directive(name, directive)
    return {"parallel_read_safe": True}
