"""The README is short, and says and draws what the records give."""

import re

from conftest import ROOT

from bayesncl_book import chance, readme

TEXT = (ROOT / "README.md").read_text(encoding="utf-8")


def test_its_finding_and_its_limit_are_what_the_records_give():
    assert readme.rewritten(TEXT) == TEXT, "run python -m bayesncl_book.readme"
    stale = TEXT.replace("ResNet-18", "ResNet-19")
    assert "ResNet-19" in stale and readme.rewritten(stale) == TEXT


def test_its_figure_has_a_point_for_every_pair(tmp_path):
    readme.save_figure(tmp_path / "new.svg")
    saved, new = (path.read_text("utf-8") for path in (ROOT / "book/headline.svg", tmp_path / "new.svg"))
    assert saved.count("<use ") == new.count("<use ") > len(chance.pairs())
    assert re.findall(">([^<]+)</text>", saved) == re.findall(">([^<]+)</text>", new)


def test_it_has_at_most_800_words_and_its_links_lead_to_files():
    assert len(re.sub(r"\]\([^)]*\)", "]", TEXT).split()) <= 800
    targets = re.findall(r'(?:\]\(|src=")(?!https:)([^)#"]+)', TEXT)
    assert "book/gates.png" in targets and [each for each in targets if not (ROOT / each).exists()] == []
