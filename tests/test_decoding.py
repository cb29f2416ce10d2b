import numpy as np
import pytest

import custom_steps as cs

LETTERS = [*'abXY019,;\t\n "#', *"éüßÅñœµ°½±€\N{EN DASH}\N{NO-BREAK SPACE}"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_texts_read_back_exactly(tmp_path, encoding):
    rng = np.random.default_rng(0)
    texts = ["", "°C", "€", "é,é\né,1\n", "# coding: latin-1\nÅ", "a,1\n" * 9000 + "é"]
    # A space after each letter keeps two of Windows-1252's from being one of UTF-8's.
    texts += [" ".join(rng.choice(LETTERS, size)) for size in rng.integers(1, 12, 100)]
    for text in texts:
        (tmp_path / "file").write_text(text, encoding, newline="\r\n")
        assert cs.read_text(tmp_path / "file") == text


def test_what_is_not_text_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0")  # an .xls begins so
    with pytest.raises(UnicodeError, match="not plain text"):
        cs.read_text(tmp_path / "file")
