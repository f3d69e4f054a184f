"""From bytes to text."""


def decode(content: bytes) -> str:
    """Decode what spreadsheets and cytometers write: by its byte order mark, or as UTF-8, or as Western European."""
    if content.isascii():  # nearly all is, and the import takes longer than reading a file
        return content.decode()
    from bs4.dammit import UnicodeDammit

    # In this order, since a statistical guess mistakes the few Greek letters of a panel for another code page.
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
