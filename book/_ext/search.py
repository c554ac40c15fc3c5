"""Let the site's search take a hyphenated word, such as held-out or --batch-size."""

import re

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish


class HyphenatedEnglish(SearchEnglish):
    js_splitter_code = r"""
var splitQuery = (query) =>
  query.replaceAll("--no-", "--").match(/[\p{L}\p{N}_]+(?:-[\p{L}\p{N}_]+)*/gu) ?? [];
"""

    def split(self, input: str) -> list[str]:
        """A compound is indexed beside its parts, and a setting also as its flag."""
        compounds = re.findall(r"\w+(?:-\w+)+", input)
        settings = re.findall(r"[a-z]+(?:_[a-z]+)+", input)
        flags = [setting.replace("_", "-") for setting in settings]
        return super().split(input) + compounds + flags


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_search_language(HyphenatedEnglish)
    return {"parallel_read_safe": True}
