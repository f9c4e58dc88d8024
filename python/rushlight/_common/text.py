"""Text for people to read. A file may come from anyone, so its names must not steer a terminal."""


class Text(str):
    """A string that a notebook or the REPL shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def printable(text: str) -> str:
    """On one line, with each control or invisible character spelled as its escape."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
