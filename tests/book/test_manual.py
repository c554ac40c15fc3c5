"""The manual covers the package."""

from conftest import ROOT

import bayesncl_lite as bl


def test_the_api_page_has_every_public_name():
    page = (ROOT / "book/api.md").read_text(encoding="utf-8")
    assert [name for name in bl.__all__ if f"bayesncl_lite.{name}" not in page] == []
