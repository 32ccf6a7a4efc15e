"""The words around a verdict that negate it, hedge it or put it on another scale."""

import re

from adoptgate.config.limits import around_first_group
from adoptgate.config.lineup import Graded, Labelled, Rubric
from adoptgate.scoring.normalization import normalized


def any_of(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b"


_WORD = re.compile(r"[^\W\d_]+")
_NOT_LITERAL = re.compile(r"\\.|\((?:\\.|[^()\\])*\)")
_SENTENCE_END = re.compile(r"[.!?]\s|\u3002|</\w+>|(?<!\[)\[[a-z]{2,}\] ")
CLAUSE_END = re.compile(
    r"[,;:\u2014\u3001]| - |" + any_of("and but so because therefore thus hence which making")
)
# "I would say" and "my score would be" are politeness, and state a real verdict.
_POLITE = re.compile(
    r"\b(i|we|ich|rating|score|verdict|grade) (would|würde)\b(?! have)|\bif i (had|were) to\b"
    r"|\bshould be (?=\w+ed\b)"
)
_HEDGES = any_of(
    "partially partly mostly largely mainly almost nearly somewhat maybe perhaps possibly "
    "probably likely arguably hardly barely borderline seems appears "
    "to_some_extent in_part at_best at_most at_least "
    "partiellement presque peut-être probablement teilweise vielleicht wahrscheinlich "
    "parcialmente parzialmente quizás? tal_?vez forse casi quase частично почти возможно"
)
_CONDITIONS = any_of(
    "(?<!even_)if unless whether assuming provided_that suppose otherwise had_it were_it "
    "si s'il wenn если"
)
_MODALS = any_of(
    "would could might may(?!_\\d) should_be it'd serait aurait mériterait wäre würde hätte könnte "
    "ser[ií]a merecer[ií]a sarebbe бы"
)
_NEGATIONS = any_of(
    r"not cannot \w+n't never neither nor none_of nothing_in unable unsure unclear (?<!no_)doubt"
)
_DOUBT_IN_CLAUSE = re.compile(
    rf"{_HEDGES}|{_CONDITIONS}|{_MODALS}|{_NEGATIONS}"
    r"|如果|假如|是否|可能|也许|或许|大概|もし|たぶん"
)
_DOUBT_JUST_BEFORE = re.compile(
    any_of("no non pas nicht keine? não niet inte ikke nie не") + r"( \w+){0,3}[ -]$"
    rf"|{any_of('about around roughly approximately below up_to than')} $"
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
_RESERVATION = re.compile(
    r"[ ,(-]+(?:but )?(?:(?:with|avec|sous|mit|unter|con|com|met)[ -](?:(?!no |zero )\w+ ){0,2}"
    r"(?:r[eé]serv|riserv|ressalva|caveat|condition|qualification|exception|concern|warning|notes"
    r"|vorbehalt|voorbehoud|einschränk)"
    r"|(?:except|incomplete|apart from|aside from|only for|subject to|pending|in spirit"
    r"|up to a point|to (?:a|some) (?:degree|extent)|for the most part)\b"
    r"|(?:(?:conditional|provisional|tentative|marginal|partial|weak)(?:ly)?|borderline"
    r"|sort of|kind of|i think|i guess) ?(?:[.,;)]|$))"
)
CONDITIONAL_SENTENCE = re.compile(rf"\W*({_CONDITIONS}|如果|假如|もし|for example: \")")
_SUPPOSITION = re.compile(
    rf"{_CONDITIONS}|{_MODALS}|{any_of('with without potential ideal avec sans mit ohne con com')}"
)
_LINKS = re.compile(":|" + any_of("is are was as \\w+'s ist est es é è"))
_NEUTRAL = re.compile(
    any_of(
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
_RANGE_WORDS = any_of("to or à a o ou bis oder tot до или")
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
_OUT_OF_WORDS = any_of("out_of of sur von aus de sobre su em van uit av из")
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
    clause, rest = CLAUSE_END.split(sentence)[-1], _CLOSERS.sub("", after)
    if (
        _DOUBT_IN_CLAUSE.search(clause)
        or _DOUBT_JUST_BEFORE.search(clause.rstrip("[\"'*_"))
        or _DOUBT_JUST_AFTER.match(rest)
        or CONDITIONAL_SENTENCE.match(sentence)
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
    if _RESERVATION.match(rest):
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
