"""Text as a person would read it: without inline thinking or differences of typography."""

import json
import re
import unicodedata

_NAMES = (
    r"(?:(?:ant|\w{1,12}[:_])?think(?:ing)?|(?:\w{1,8}:|(?:inner|internal|chain.of).)?"
    r"(?:thoughts?|reasoning|reflection|scratch_?pad|monologue))"
    r"(?:_(?:process|content|reasoning)|:\w{1,12})?"
)
# Each form starts with a plain character, which lets a search skip ordinary text quickly.
_TAG = re.compile(
    rf"<(?i:/?{_NAMES}(?: ?| \w+=[^<>\n]{{0,80}}))>|\[(?i:/?think(?:ing)?)\]|◁/?think▷"
    # Special tokens, such as `<|begin_of_thought|>`. DeepSeek's have full-width bars.
    r"|<[|\uff5c][^\s<>]{0,16}(?i:think|thought|reasoning|inner_)[^\s<>]{0,16}>"
    r"|<\|channel>thought|<channel\|>|<unused94>thought|<unused95>"  # Gemma
    r"|\[BEGIN FINAL RESPONSE\]"  # Apriel
    r"|\.\.\.done thinking\.(?=\n)"  # `ollama run`
)
_CLOSES = re.compile(r"/|(?<![a-z])end(?!e)|suffix|^(<channel|<unused95|\[BEGIN|\.)", re.I)
_STEM = re.compile("think|thought|reasoning|reflection|scratch|monologue", re.IGNORECASE)
_WRAPPER = re.compile(
    r"<\|(?i:(?:begin|start|end)_(?:of_)?(?:solution|response|box)|return|end)\|>"
    r"|\[END FINAL RESPONSE\]"
)
# Open WebUI's block, and a code fence. Their ends are ordinary markup, so they must come first.
_LEADING_BLOCK = re.compile(
    r'\s*+(<details type="reasoning".*?(</details>|\Z)|```think(ing)?\n.*?(\n```$|\Z))\s*',
    re.DOTALL | re.MULTILINE,
)
_OPENS_A_QUOTATION = re.compile(r"(^|[^\w.!?])[`\"'\u201c\u2018]\Z")
_CLOSING_QUOTES = ("`", '"', "'", "\u201d", "\u2019")
_SENTENCE_END = re.compile(r"(\n|[.!?\u2026\u3002\uff01\uff1f] ?)\Z")
_WORD_END = re.compile(r"[\w:] ?\Z")
_NAMES_THE_TAG = re.compile(r" (tags?|elements?|blocks?|tokens?|is|and|marks|opens|starts)\b")

# gpt-oss's Harmony format. A server that drops the special tokens leaves the channel names.
_ANALYSIS = re.compile(
    r"\s*+(<\|start\|>)?(assistant)?(<\|channel\|>(analysis|commentary)|analysis(?=[A-Z][a-z ]))"
)
_CHANNEL = r"<\|channel\|>final[^\n]{0,40}?<\|message\|>"
_FINAL = re.compile(rf"(?<![`\"'])({_CHANNEL}|(?<!\w )assistantfinal|assistantfinal(?=\w))")
_FINAL_AFTER_ANALYSIS = re.compile(rf"assistant\n*+final|{_CHANNEL}")


def without_thinking(reply: str, quoted_from: str = "") -> str:
    """The answer alone. It is empty if the thinking never ends.

    A tag that is only mentioned, in a sentence, in code or in JSON, is part of the answer.
    `quoted_from` is the text that a judge graded. A tag in it may be a quotation in the reply,
    so it counts only where it opens the reply.
    """
    block = _LEADING_BLOCK.match(reply)
    text = _final_channel(reply[block.end() :] if block else reply, quoted_from)
    if not _TAG.search(text) or _is_json(text):
        return text
    quotable = {tag[0] for tag in _TAG.finditer(quoted_from)}
    has_fences = text.count("```") % 2 == 0
    kept: list[str] = []
    start = seen = fences = 0  # `start` is where the text that is still to be kept begins
    opened: str | None = None
    is_at_start, was_mentioned = True, False
    for tag in _TAG.finditer(text):
        between, after = text[seen : tag.start()], text[tag.end() : tag.end() + 20]
        seen = tag.end()
        is_quoted = _OPENS_A_QUOTATION.search(between[-2:]) and after.startswith(_CLOSING_QUOTES)
        closes = _CLOSES.search(tag[0].partition("=")[0])
        if opened:
            if closes and not is_quoted and _is_closed_by(opened, tag[0]):
                opened, start = None, seen
            continue
        fences += between.count("```")
        is_at_start = is_at_start and not _DROPPED.sub("", between).strip()
        is_set_apart = is_at_start or bool(_SENTENCE_END.search(between[-2:]))
        in_code = has_fences and fences % 2
        if is_quoted or in_code or (tag[0] in quotable and not is_at_start):
            is_at_start = False
        elif not closes:
            is_markup = is_set_apart or (after[:1].isupper() and _WORD_END.search(between[-2:]))
            was_mentioned = not is_markup or bool(_NAMES_THE_TAG.match(after))
            if was_mentioned:
                is_at_start = False
            else:
                kept.append(text[start : tag.start()])
                opened = tag[0]
        elif _ends_thinking(between, tag[0], after, is_set_apart, was_mentioned):
            # Some chat templates open the thinking themselves, so the reply only closes it.
            kept, start, is_at_start = [], seen, True
        else:
            was_mentioned = is_at_start = False
    if not (opened or start):
        return text
    answer = "".join(kept if opened else [*kept, text[start:]])
    return _WRAPPER.sub("", answer).lstrip("\ufeff\u200b").strip()


def _final_channel(reply: str, quoted_from: str) -> str:
    is_analysis, finals = _ANALYSIS.match(reply), []
    if is_analysis or reply.lstrip().startswith("analysis"):
        finals = [*_FINAL_AFTER_ANALYSIS.finditer(reply)]
    elif "assistantfinal" in reply or "<|channel|>" in reply:
        finals = [] if _FINAL.search(quoted_from) or _is_json(reply) else [*_FINAL.finditer(reply)]
    if finals:
        return _WRAPPER.sub("", reply[finals[-1].end() :]).strip()
    return "" if is_analysis else reply


def _is_closed_by(opening: str, closing: str) -> bool:
    """A `</reasoning>` inside `<think>` does not end the thinking."""
    return len({stem[0].lower() for stem in map(_STEM.search, (opening, closing)) if stem}) < 2


def _ends_thinking(
    before: str, tag: str, after: str, is_set_apart: bool, was_mentioned: bool
) -> bool:
    """Whether a closing tag with no opening one is markup, and not a word in a sentence."""
    if was_mentioned:  # the pair is in a sentence or in nested XML, or the thinking named its tag
        return "think" in tag.lower() and before.endswith("\n") and after.startswith("\n")
    if is_set_apart or not before.endswith((" ", "(", "`")):
        return True
    return bool(after.strip()) and (after[0] == "\n" or after.lstrip()[0].isupper())


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


_INVISIBLE = (
    "\xad\u034f\u061c\u0640\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"
    "\U000e0000-\U000e01ef"
)
_LOOKALIKES = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u2039\u203a\u02b9\u02bb\u02bc\xb4",
    '"': "\u201c\u201d\u201e\u201f\u2033\xab\xbb",
    "-": "\u2010\u2011\u2012\u2013\u2043\u2212",  # not the em dash, which reads differently
    "~": "\u301c\u223c",
    "\n": "\r\x85\u2028\u2029",
}
_TO_ASCII = {ord(char): plain for plain, chars in _LOOKALIKES.items() for char in chars}
_DROPPED = re.compile(rf"[{_INVISIBLE}]|\r(?=\n)")
# NFKC would turn ten squared into `102`, so superscripts and fractions are left as they are.
_FOLDED = re.compile("[^\xb2\xb3\xb9\xbc-\xbe\u2070-\u207b\u2150-\u215e]+")
_EMPHASIS = re.compile(r"(?<![\d*`])[*`]++|(?<=\d)[*`]++(?!\d)|(?<!\w)_++|(?<!_)_++(?!\w)")


def without_emphasis(text: str) -> str:
    """`**Score:** 7` is `Score: 7`. The marks in `2*3` and `a_b` are no emphasis."""
    return _EMPHASIS.sub("", text)


def normalized(text: str) -> str:
    """With plain quotes, hyphens, spaces and widths, and without invisible characters."""
    text = _DROPPED.sub("", text).translate(_TO_ASCII)
    return _FOLDED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
