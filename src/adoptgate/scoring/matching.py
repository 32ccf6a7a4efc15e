"""Finds the verdict in a judge's prose, by the team's pattern.

Only the last match counts. It is unscored if the words around it negate it, hedge it, make it
hypothetical or put it on another scale, and no earlier match takes its place.
"""

import re
from dataclasses import dataclass
from itertools import islice

import regex

from adoptgate.config import limits
from adoptgate.config.cells import canonical
from adoptgate.config.limits import around_first_group
from adoptgate.config.lineup import Labelled, Rubric
from adoptgate.scoring.normalization import normalized, without_emphasis
from adoptgate.scoring.qualifiers import (
    CLAUSE_END,
    CONDITIONAL_SENTENCE,
    any_of,
    is_fragment,
    join_up,
    may_be_hypothetical,
)

_TOKEN = re.compile(r"[^\W_]+|[^\s\w*`\\\"'\u201c\u201d\u2018\u2019]")
_LAYOUT_MARKS = r"[\s*_`\\\"'\u201c\u201d\u2018\u2019\u200b-\u200f\u2060\ufeff]*+"
_ENOUGH_TOKENS = 40


class Doubt(Exception):
    """The reply has no clear verdict. The message never quotes the reply."""


def verdict_tokens(text: str) -> list[str]:
    """Words and punctuation, without spacing, quotation marks or Markdown emphasis."""
    return _TOKEN.findall(text)


def is_quoted(words: list[str], answer: str) -> bool:
    """Whether the answer holds these tokens, in any layout and letter case."""
    if not (words and answer):
        return False
    folded = answer.casefold()
    words = [word.casefold() for word in words]
    if not all(word in folded for word in words):
        return False
    wanted = _LAYOUT_MARKS.join(map(re.escape, words[-_ENOUGH_TOKENS:]))
    # `Score: 1` is no quotation of `Score: 10`.
    return bool(re.search(wanted + (r"(?!\d)" if words[-1].isdigit() else ""), folded))


MOST_MATCHES = 1000
_NEAR = 80  # characters around a verdict that can change its meaning

_INVISIBLE, _WIDE_SPACE = regex.compile(r"[\p{Cf}\r]"), regex.compile(r"[^\P{Zs} ]")
_MARK = re.compile(r"([:=\uff1a]|<\w+>)[\s\"'(\[*_#]*$")
_LAYOUT = " \t\"'()[]*_#.>"
_IN_A_SCALE = re.compile(r"(\d\s*(/|out of)|scale (of|from)( \d+ ?(to|-))?)\s*$", re.IGNORECASE)
_HEADING = re.compile(r"[#\s]*((final|overall|total|my|rating|score|verdict|grade)\b[:\s]*)*", re.I)
_SUMS_UP = re.compile(any_of("final overall average weighted revised updated corrected"))
_IDIOM = re.compile(any_of("no_idea no_way_(to|of) no_doubt fail_to pass_rate"))
_ANY_VERDICT = r"(?:[^\n]{0,30}?)"


@dataclass(frozen=True)
class _Mention:
    match: regex.Match[str]
    start: int
    end: int

    @property
    def written(self) -> str:
        return self.match.string[self.start : self.end]

    @property
    def before(self) -> str:
        """What leads up to the verdict on its line."""
        return self.match.string[max(0, self.start - _NEAR) : self.start].rpartition("\n")[2]

    @property
    def after(self) -> str:
        return self.match.string[self.end : self.end + _NEAR].partition("\n")[0]

    @property
    def is_bare(self) -> bool:
        """The pattern asks for nothing but the verdict, as `(\\d+)` does."""
        return self.match[0].strip() == self.written

    @property
    def is_marked(self) -> bool:
        """Set apart, as in `Score: 7` or on a line of its own, and not part of a sentence."""
        lead = self.before.rpartition(". ")[2]
        if _MARK.search(lead):
            return True
        is_alone = _HEADING.fullmatch(lead.strip(_LAYOUT))
        return bool(is_alone and (lead.endswith("[") or not self.after.strip(_LAYOUT)))

    @property
    def label(self) -> str:
        """What its clause calls it, such as `rating` or `clarity score`."""
        lead = re.split(r"[.,;!?{\u3002\uff0c]|\b(?:so|but|and)\b", self.before.casefold())[-1]
        return " ".join(re.findall(r"[^\W_]+", lead))

    @property
    def is_ordinary_word(self) -> bool:
        """It only describes the next word, as in `the correct year` or `has no date`."""
        lead = r"\w $" if self.written == "no" else r"(?i)(?<!\bis )\bthe $"
        if self.is_bare and _IDIOM.match((self.written + self.after).casefold()):
            return True
        goes_on = re.match(r" [^\W\d]", self.after) and not CLAUSE_END.match(self.after, 1)
        return bool(self.is_bare and goes_on and re.search(lead, self.before))

    @property
    def words(self) -> list[str]:
        """Enough to tell a quotation by."""
        if self.is_bare:
            return [*verdict_tokens(self.before)[-2:], *verdict_tokens(self.written)]
        start, end = self.match.span()
        lead = self.before[max(0, len(self.before) - (self.start - start)) :]
        return verdict_tokens(lead + self.written + self.after[: max(0, end - self.end)])


def find_verdict(pattern: str, reply: str, answer: str, rubric: Rubric | None) -> str:
    text = _plain(reply, pattern)
    try:
        mentions = _mentions(pattern, text)
        if not mentions or _starts_again(pattern, text, mentions[-1].match.end()):
            raise Doubt("the pattern finds no final verdict")
    except TimeoutError as error:
        raise Doubt("the pattern is too slow on this reply") from error
    if isinstance(rubric, Labelled):
        verdicts = [m for m in mentions if not m.is_ordinary_word]
        if any(m.is_marked or not m.start for m in verdicts):
            mentions = verdicts
        elif not verdicts:
            raise Doubt("the pattern finds no final verdict")
    last = mentions[-1]
    others = [m for m in mentions if canonical(m.written) != canonical(last.written)]
    if _may_be_quoted(last, answer, contested=bool(others)):
        raise Doubt("the verdict may be quoted from the answer")
    if others and not _corrects(last, others):
        raise Doubt("the reply gives two verdicts")
    if is_fragment(last.before, last.written, last.after, rubric, pattern):
        raise Doubt("the verdict is partial, hedged or on another scale")
    return last.written


def _corrects(last: _Mention, others: list[_Mention]) -> bool:
    """Whether the last verdict replaces the earlier ones that differ from it."""
    lead = last.match.string[max(0, last.start - _NEAR) : last.start].replace(":\n", ": ")
    is_conditional = CONDITIONAL_SENTENCE.match(lead.rpartition("\n")[2].casefold())
    if not last.is_marked or is_conditional or may_be_hypothetical(last.before):
        return False
    if not (marked := [other for other in others if other.is_marked]):
        return True
    # After `Rating: [[6]]`, `Final rating: [[7]]` is a correction, and `Best rating: [[9]]` is not.
    is_final = _HEADING.fullmatch(last.label) or _SUMS_UP.search(last.label)
    return bool(is_final or any(last.label == one.label for one in marked)) and not last.is_bare


def _plain(reply: str, pattern: str) -> str:
    """As a person sees it: `**Score:** 7` is `Score: 7`, unless the pattern asks for the stars."""
    text = _WIDE_SPACE.sub(" ", _INVISIBLE.sub("", reply))
    text = normalized(text) if pattern.isascii() and not re.search(r"\\[uUxN]", pattern) else text
    return text if re.search(r"[\\\[]\*|`|\b_|_\b", pattern) else without_emphasis(text)


def _mentions(pattern: str, text: str) -> list[_Mention]:
    found = regex.finditer(pattern, text, timeout=limits.PATTERN_SECONDS)
    matches = [*islice(found, MOST_MATCHES + 1)]
    if len(matches) > MOST_MATCHES:
        raise Doubt(f"the pattern matches over {MOST_MATCHES:,} times")
    mentions = []
    for match in matches:
        groups = [group for group in range(1, match.re.groups + 1) if match[group] is not None]
        if not match[0] or _inside_a_word(text, match.start()):
            continue
        start, end = match.span(groups[0] if groups else 0)
        caught = text[start:end]
        start += len(caught) - len(caught.lstrip())
        mention = _Mention(match, start, start + len(caught.strip()))
        if not (mention.is_bare and _IN_A_SCALE.search(mention.before)):
            mentions.append(mention)
    return mentions


def _inside_a_word(text: str, position: int) -> bool:
    return position > 0 and join_up(text[position - 1], text[position : position + 1])


def _starts_again(pattern: str, text: str, position: int) -> bool:
    """Whether the words around a verdict come back without one, as in `Score: 9 … Score: N/A`."""
    if not (around := around_first_group(pattern)):
        return False
    source = f"{around[0]}(?P<_verdict>{_ANY_VERDICT}){around[1]}"
    try:
        exact, loose = regex.compile(source), regex.compile(source, regex.IGNORECASE)
    except regex.error:  # the rest of the pattern refers to the group
        return False
    for match in loose.finditer(text, position, timeout=limits.PATTERN_SECONDS):
        if match["_verdict"] is None or _inside_a_word(text, match.start()):
            continue
        lead = text[max(0, match.start() - _NEAR) : match.start()].rpartition("\n")[2]
        is_exact = exact.match(text, match.start(), timeout=limits.PATTERN_SECONDS)
        if not (is_exact or _HEADING.fullmatch(lead)):
            continue  # `SCORE:` that heads a line is a verdict; `the score:` in prose is not
        start, end = match.span("_verdict")
        frame = text[match.start() : start] + " " + text[end : match.end()]
        # One word, as in `This score reflects…`, is ordinary prose.
        if len(verdict_tokens(re.sub(r"[.,;]", " ", frame))) > 1:
            return True
    return False


def _may_be_quoted(last: _Mention, answer: str, *, contested: bool) -> bool:
    words = last.words
    if words == verdict_tokens(last.written) or not is_quoted(words, answer):
        return False
    # A judge may really give the verdict that the answer asks for. Accept it only on a last line of
    # its own, which neither follows a colon nor continues the answer's text.
    text = last.match.string
    above, _, line = text.rstrip().rpartition("\n")
    previous = above.rstrip().rpartition("\n")[2]
    said = verdict_tokens(line.strip("#. "))
    heading, ending = " ".join(said[: -len(words)]), said[-len(words) :]
    is_own_line = last.start >= len(above) and ending == words and _HEADING.fullmatch(heading)
    is_introduced = previous.endswith(":") or is_quoted(verdict_tokens(previous), answer)
    return contested or is_introduced or not is_own_line or line.lstrip()[0] in "\"'\u201c"
