"""Users' text files, in the encodings that editors and spreadsheets save."""

import io
import math
import os
from pathlib import Path

import charset_normalizer


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file of UTF-8, UTF-16 or Windows-1252 text, with a newline for each line end.

    Raises
    ------
    UnicodeError
        If it is not such text.
    """
    # The library is given one character to judge, and no limit on how odd that may look, so the
    # first encoding that fits every byte wins. Left to judge the style, it takes "°C" for "Â°C".
    found = charset_normalizer.from_bytes(
        Path(path).read_bytes(),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if found is None or "\0" in str(found):
        raise UnicodeError("this is not plain text, or holds NUL characters; save it as UTF-8")
    return io.StringIO(str(found), newline=None).read()
