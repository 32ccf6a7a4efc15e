"""Bytes to text, as editors and spreadsheets save them."""

from bs4.dammit import UnicodeDammit


def decode(content: bytes) -> str:
    """A byte-order mark decides; else UTF-8; else Windows-1252. Line ends become `\\n`."""
    text = content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return (text or "").replace("\r\n", "\n").replace("\r", "\n")
