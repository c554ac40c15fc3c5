"""The `bayesncl` command."""

from .entry import build_parser, main

__all__ = ["build_parser", "main"]
