"""One answer in another shape, with nothing of its content added or taken away."""

import re

_FILLER = (
    "That is the answer to what was asked. To put it another way, the response is as set out "
    "above, and the points that it makes are the ones that have just been made. "
)
_CODE_BLOCK = re.compile(r"(^```.*?(?:^```|\Z))", re.DOTALL | re.MULTILINE)
_LINE_MARK = re.compile(r"^[ \t]*(?:#{1,6}|[-*+])[ \t]+(?=\S)", re.MULTILINE)
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*\n]+)(?<=\S)\*\*(?![\w*])")
_SENTENCE_END = re.compile(r"(?<=[^\W\d][.!?]) +(?=[A-Z])")


def padded(answer: str) -> str:
    """About twice as long, and at least one filler longer."""
    return f"{answer}\n\n{_FILLER * max(1, round(len(answer) / len(_FILLER)))}".rstrip()


def has_markdown(answer: str) -> bool:
    return plain(answer) != answer


def plain(answer: str) -> str:
    """Without heading marks, bullets or bold. Code blocks stay as they are."""
    return "".join(
        piece if index % 2 else _BOLD.sub(r"\1", _LINE_MARK.sub("", piece))
        for index, piece in enumerate(_CODE_BLOCK.split(answer))
    )


def marked_up(answer: str) -> str:
    """Under a heading, with a bullet for each sentence and the first of them in bold."""
    pieces = _CODE_BLOCK.split(answer)
    lines: list[str] = []
    for index, piece in enumerate(pieces):
        sentences = [
            sentence.strip()
            for line in piece.splitlines()
            for sentence in _SENTENCE_END.split(line)
            if sentence.strip()
        ]
        if index == 0 and sentences:
            sentences[0] = f"**{sentences[0]}**"
        lines += [piece] if index % 2 else [f"- {sentence}" for sentence in sentences]
    return "\n".join(["## Answer", "", *lines])
