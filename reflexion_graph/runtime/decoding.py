"""Turning the bytes of a user's file into text."""

from charset_normalizer import from_bytes


def decoded(data: bytes, name: str) -> str:
    """The text of a file as editors, Excel and PowerShell save it. `name` is for the error."""
    # Without this list, a short Windows-1252 file is taken for a rarer encoding.
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise ValueError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)
