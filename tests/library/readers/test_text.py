import pytest

from bayesncl_lite import UserError
from bayesncl_lite.system.formats import read_lines

TEXTS = [
    "é\n",
    "café\r\nnaïve\r\n",
    "Größe;1,5\rÄpfel;2",
    "0.25,0.5\n" * 20_000 + "£ – “é”\n",
    "ñ,ü,ç\n",
    "label\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_every_documented_encoding_gives_the_same_lines(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_lines(tmp_path / "a.csv") == text.splitlines(keepends=True)


@pytest.mark.parametrize("text", ["猫\n犬\n", "кот,Ωμέγα\n", "a 👍\n", "猫cat犬Dog🐕 x²\n"])
def test_utf_8_is_never_taken_for_windows_1252(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert "".join(read_lines(tmp_path / "a.csv")) == text


@pytest.mark.parametrize("text", ["10µm\n", "≥5µm\n", "label\n10µm\n≥5µm\n20°C\n"])
def test_units_in_utf_8_stay_as_they_are(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert "".join(read_lines(tmp_path / "a.csv")) == text


@pytest.mark.parametrize("content", [b"a\x81\xe9\n", "a,b\n".encode("utf-16-le"), b"\x89PNG\x90"])
def test_no_other_encoding_is_guessed(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UserError, match="save it as UTF-8"):
        read_lines(tmp_path / "a.csv")
