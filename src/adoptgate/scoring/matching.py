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
from adoptgate.config.lineup import Graded, Labelled, Rubric
from adoptgate.scoring.normalization import normalized, without_emphasis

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


def _any_of(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b"


_WORD = re.compile(r"[^\W\d_]+")
_NOT_LITERAL = re.compile(r"\\.|\((?:\\.|[^()\\])*\)")
_SENTENCE_END = re.compile(r"[.!?]\s|\u3002|</\w+>|(?<!\[)\[[a-z]{2,}\] ")
_CLAUSE_END = re.compile(
    r"[,;:\u2014\u3001]| - |" + _any_of("and but so because therefore thus hence which making")
)
# "I would say" and "my score would be" are politeness, and state a real verdict.
_POLITE = re.compile(
    r"\b(i|we|ich|rating|score|verdict|grade) (would|würde)\b(?! have)|\bif i (had|were) to\b"
    r"|\bshould be (?=\w+ed\b)"
)
_HEDGES = _any_of(
    "partially partly mostly largely mainly almost nearly somewhat maybe perhaps possibly "
    "probably likely arguably hardly barely borderline seems appears "
    "to_some_extent in_part at_best at_most at_least "
    "partiellement presque peut-être probablement teilweise vielleicht wahrscheinlich "
    "parcialmente parzialmente quizás? tal_?vez forse casi quase частично почти возможно"
)
_CONDITIONS = _any_of(
    "(?<!even_)if unless whether assuming provided_that suppose otherwise had_it were_it "
    "si s'il wenn если"
)
_MODALS = _any_of(
    "would could might may(?!_\\d) should_be it'd serait aurait mériterait wäre würde hätte könnte "
    "ser[ií]a merecer[ií]a sarebbe бы"
)
_NEGATIONS = _any_of(
    r"not cannot \w+n't never neither nor none_of nothing_in unable unsure unclear (?<!no_)doubt"
)
_DOUBT_IN_CLAUSE = re.compile(
    rf"{_HEDGES}|{_CONDITIONS}|{_MODALS}|{_NEGATIONS}"
    r"|如果|假如|是否|可能|也许|或许|大概|もし|たぶん"
)
_DOUBT_JUST_BEFORE = re.compile(
    _any_of("no non pas nicht keine? não niet inte ikke nie не") + r"( \w+){0,3}[ -]$"
    rf"|{_any_of('about around roughly approximately below up_to than')} $"
    r"|\b(far from|short of) (an? )?$"
    r"|([~\u2248\u2264\u2265]|([不未没无]|非(?!常))\w{0,6}"
    r"|(部分|基本|大[致体]|几乎|ほぼ|一部|부분)\w{0,3}) ?$"
)
_DOUBT_JUST_AFTER = re.compile(
    rf" ?\?|-?ish\b| (only )?({_CONDITIONS}|değil)|,? \(?(but )?(only )?{_HEDGES} ?([.,;)\d]|$)"
    r"|, (only if|unless|assuming|except)\b|: (no|false|0)\W*$"
    r"| ?\xb1| or (so|higher|lower|more|less)\b"
    r"|分?(吗|与否|左右)|(では|じゃ|とは言え)(ない|ありません|ません)|かも|\w? ?(아니|아닙|않)"
)
# These take something back from a label. After a number, they are only remarks.
_RESERVED = re.compile(
    r"[ ,(-]+(?:but )?(?:(?:with|avec|sous|mit|unter|con|com|met)[ -](?:(?!no |zero )\w+ ){0,2}"
    r"(?:r[eé]serv|riserv|ressalva|caveat|condition|qualification|exception|concern|warning|notes"
    r"|vorbehalt|voorbehoud|einschränk)"
    r"|(?:except|incomplete|apart from|aside from|only for|subject to|pending|in spirit"
    r"|up to a point|to (?:a|some) (?:degree|extent)|for the most part)\b"
    r"|(?:(?:conditional|provisional|tentative|marginal|partial|weak)(?:ly)?|borderline"
    r"|sort of|kind of|i think|i guess) ?(?:[.,;)]|$))"
)
_CONDITIONAL_SENTENCE = re.compile(rf"\W*({_CONDITIONS}|如果|假如|もし|for example: \")")
_SUPPOSITION = re.compile(
    rf"{_CONDITIONS}|{_MODALS}|{_any_of('with without potential ideal avec sans mit ohne con com')}"
)
_LINKS = re.compile(":|" + _any_of("is are was as \\w+'s ist est es é è"))
_NEUTRAL = re.compile(
    _any_of(
        "a an the my it this i be indeed also still therefore thus hence overall final clear "
        "clearly fully completely entirely totally wholly perfectly definitely certainly "
        "absolutely factually mathematically logically simply very both considered deemed judged "
        "rated marked graded verdict answer response output label grade result decision "
        "say to(?=_be) undoubtedly plainly unfortunately semantically numerically "
        "daher völlig donc entièrement totalmente completamente"
    )
)

_NUMBER_BEFORE = re.compile(r"(\d[.,/]?|\d ?[-/] ?|\d (to|or) |-|(?<![^\W\d])\.)$")
_NUMBER_GOES_ON = re.compile(
    r"([.,\-*`]|e[-+]?| ?\.\.+ ?)?\d| ?[\xbc-\xbe]|\+| and a half| point \d"
)
_RANGE_WORDS = _any_of("to or à a o ou bis oder tot до или")
_RANGE_GOES_ON = re.compile(
    rf"[分点점]? ?\(?(~|, or|{_RANGE_WORDS}|[至到或]|から?) ?\[*\d"
    r"| ?[-\u2014] ?\d+(\.\d+)?\s*([.,;)/分点점]|points|$)"
)
_TOPS = {
    word: top
    for top, words in {
        3: "three trois drei tres três tre drie трёх 三",
        4: "four quatre vier cuatro quatro quattro четырёх 四",
        5: "five cinq fünf cinco cinque vijf fem пяти 五",
        6: "six sechs seis zes шести 六",
        7: "seven sept sieben siete sete sette zeven семи 七",
        10: "ten dix zehn diez dez dieci tien tio десяти 十",
        20: "twenty vingt zwanzig veinte vinte venti twintig 二十",
        100: "hundred cent hundert cien cem cento honderd 百 一百",
    }.items()
    for word in words.split()
}
_TOP = rf"(\d+(?:\.\d+)?|(?:{'|'.join(_TOPS)})(?![a-zà-ÿ]))"
_OUT_OF_WORDS = _any_of("out_of of sur von aus de sobre su em van uit av из")
_OUT_OF = re.compile(
    rf"(?: points?| stars?|[分点점]|,(?= out))?\s*\(?(?:[/\u2044]|{_OUT_OF_WORDS})\s*"
    rf"(?:(?:a|the|of|possible|total|maxim\w+|one(?= h)) )*{_TOP}|\s?(?:%|percent)",
    re.I,
)
# In any other language: a number that ends the clause or a short bracket, or a usual top.
_MAYBE_OUT_OF = re.compile(
    r"(?: [^\W\d]+){1,2} (\d{1,3}) ?(?:[.,;)]|$)|(?! with) [^\W\d]+ (5|10|20|100) [^\W\d]+\W*$"
    r"|[分点점]? ?[(\[](?:[^\d)\]]{1,8}|\w* ?[01] ?- ?)(\d{1,3})[分点점]?[)\]]"
    r"| \([01] ?[=:] ?\w+, (\d+) ?[=:]"
)
_STATED_SCALE = re.compile(
    rf"(?:scale|échelle|skala|escala) (?:\w+ )?(?:\d+|one) ?(?:-|{_RANGE_WORDS}) ?{_TOP}"
    rf"|{_TOP}(?:[- ]point)? scale|\((?:[01] ?(?:-|to) ?|out of |max\w*\W+){_TOP}\)"
    rf"|[满滿]分\D{{0,2}}{_TOP}|{_TOP} ?(?:点満点|分制|段階|점 만점)"
    rf"|\({_TOP} max|where {_TOP} is (?:the )?(?:best|highest|max)"
)
_CLOSERS = re.compile(r"^(\]+|</\w+>|[\"'*_]+(?!\d))")
_OR = r"\s*(?:/|\||\bor\b)\s*"


def is_fragment(before: str, written: str, after: str, rubric: Rubric | None, pattern: str) -> bool:
    """The 7 of `7.5`, the 4 of `4/5` on a scale to 10, the correct of `partially correct`."""
    before, written, after = (normalized(text).casefold() for text in (before, written, after))
    sentence = _POLITE.sub("", _sentence(_without_required_words(before, pattern)))
    clause, rest = _CLAUSE_END.split(sentence)[-1], _CLOSERS.sub("", after)
    if (
        _DOUBT_IN_CLAUSE.search(clause)
        or _DOUBT_JUST_BEFORE.search(clause.rstrip("[\"'*_"))
        or _DOUBT_JUST_AFTER.match(rest)
        or _CONDITIONAL_SENTENCE.match(sentence)
    ):
        return True
    if isinstance(rubric, Graded):
        goes_on = _NUMBER_GOES_ON.match(after) or _RANGE_GOES_ON.match(rest)
        if goes_on or _NUMBER_BEFORE.search(before):
            return True
        return any(top != rubric.scale[1] for top in _scale_tops(_sentence(before), written, rest))
    if join_up(before[-1:], written[:1]) or join_up(written[-1:], after[:1]):
        return True
    if not isinstance(rubric, Labelled):
        return False
    if _RESERVED.match(rest):
        return True
    is_word = len(written) > 2 and written[0].islower()  # the A of `Model A` is a name
    return (is_word and _is_qualified(clause)) or any(
        _meets(label.casefold(), before, written, after) for label in rubric.labels
    )


def may_be_hypothetical(before: str) -> bool:
    """A stricter test than `is_fragment`, for a verdict that contradicts an earlier one."""
    return bool(_SUPPOSITION.search(_sentence(normalized(before).casefold())))


def without_scale(written: str, rubric: Graded) -> str:
    """`7` for `7/10` on a scale to 10, and for `7.` at the end of a sentence."""
    written = written.strip().removesuffix(".")
    out_of = _OUT_OF.search(written) if len(written) < 40 else None
    if out_of and out_of.end() == len(written) and _top(out_of[1]) == rubric.scale[1]:
        return written[: out_of.start()]
    return written


def join_up(left: str, right: str) -> bool:
    """Whether two characters are in one word. Scripts with no capitals have no spaces to go by."""
    are_letters = all(char.islower() or char.isupper() for char in (left, right))
    return are_letters or (left.isdigit() and right.isdigit())


def _without_required_words(before: str, pattern: str) -> str:
    """Words that the pattern asks for, like the `likely` of `Most likely (\\w+)`, are no hedge."""
    lead, _ = around_first_group(pattern) or ("", "")
    required = set(_WORD.findall(_NOT_LITERAL.sub(" ", lead).casefold()))
    required -= {word for word in required if _LINKS.fullmatch(word)}
    return _WORD.sub(lambda word: "it" if word[0] in required else word[0], before)


def _sentence(before: str) -> str:
    return _SENTENCE_END.split(before)[-1]


def _top(written: str | None) -> float:
    """A percentage names no top."""
    return _TOPS.get(written.lower()) or float(written) if written else 100


def _scale_tops(sentence: str, written: str, after: str) -> list[float]:
    """The top of each scale that the verdict's sentence names."""
    stated = _STATED_SCALE.findall(f"{sentence} {_SENTENCE_END.split(after)[0]}")
    tops = [_top("".join(groups)) for groups in stated]
    if out_of := _OUT_OF.match(after):
        tops.append(_top(out_of[1]))
    elif (maybe := _MAYBE_OUT_OF.match(after)) and re.fullmatch(r"\d+(\.\d+)?", written):
        tops += [top for top in [float("".join(maybe.groups("")))] if top >= float(written)]
    return tops


def _is_qualified(clause: str) -> bool:
    """Whether an unknown word stands just before the label, or between it and a nearby `is`.

    This needs no list of hedges, so it holds in any language: `weak pass`, `fast richtig`.
    """
    *earlier, last = _LINKS.split(clause)
    last = _NEUTRAL.sub("_", last.replace("100%", "")).rstrip("\"'")
    is_near = earlier and 0 < len(_WORD.findall(last)) <= 3
    return bool(is_near or re.search(r"([^\W\d_]|%)[ _-]$", last))


def _meets(label: str, before: str, written: str, after: str) -> bool:
    """The `A` of `A+`, the `correct` of the label `partly correct`, either half of `pass/fail`."""
    if label == written:
        return False
    head, found, tail = label.partition(written) if written else ("", "", "")
    return bool(
        (found and before.endswith(head) and after.startswith(tail))
        or re.match(rf"{_OR}{re.escape(label)}\b", after)
        or re.search(rf"\b{re.escape(label)}{_OR}$", before)
    )


MOST_MATCHES = 1000
_NEAR = 80  # characters around a verdict that can change its meaning

_INVISIBLE, _WIDE_SPACE = regex.compile(r"[\p{Cf}\r]"), regex.compile(r"[^\P{Zs} ]")
_MARK = re.compile(r"([:=\uff1a]|<\w+>)[\s\"'(\[*_#]*$")
_LAYOUT = " \t\"'()[]*_#.>"
_IN_A_SCALE = re.compile(r"(\d\s*(/|out of)|scale (of|from)( \d+ ?(to|-))?)\s*$", re.IGNORECASE)
_HEADING = re.compile(r"[#\s]*((final|overall|total|my|rating|score|verdict|grade)\b[:\s]*)*", re.I)
_SUMS_UP = re.compile(_any_of("final overall average weighted revised updated corrected"))
_IDIOM = re.compile(_any_of("no_idea no_way_(to|of) no_doubt fail_to pass_rate"))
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
        goes_on = re.match(r" [^\W\d]", self.after) and not _CLAUSE_END.match(self.after, 1)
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
    is_conditional = _CONDITIONAL_SENTENCE.match(lead.rpartition("\n")[2].casefold())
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
