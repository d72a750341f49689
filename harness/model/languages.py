"""Which language's rules score a domain."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from harness.errors import InputError, unknown
from harness.model.metrics import BY_CHARACTER, ENGLISH, MIXED, UNSPACED
from harness.settings import EVERY

_NAMES = {
    "en": "english eng", "de": "german deu ger", "es": "spanish spa", "vi": "vietnamese vie",
    "ar": "arabic ara", "hi": "hindi", "fr": "french", "ru": "russian",
    "zh": "chinese zho chi cmn yue cn", "ja": "japanese jpn jp", "ko": "korean kor kr",
    "th": "thai tha",
}  # fmt: skip
_CODES = {name: code for code, names in _NAMES.items() for name in names.split()}
# ISO 639-1. A slip such as `gr` or `sp` would otherwise lose a language's own rules in silence.
_KNOWN = {MIXED, *re.findall("..", (
    "aaabaeafakamanarasavayazbabebgbhbibmbnbobrbscacechcocrcscucvcydadedvdzeeeleneoeseteufafffifjfo"
    "frfygagdglgngugvhahehihohrhthuhyhziaidieigiiikioisitiujajvkakgkikjkkklkmknkokrkskukvkwkylalblg"
    "lilnloltlulvmgmhmimkmlmnmrmsmtmynanbndnengnlnnnonrnvnyocojomorospapiplpsptqurmrnrorurwsascsdse"
    "sgsiskslsmsnsosqsrssstsusvswtatetgthtitktltntotrtstttwtyugukuruzvevivowawoxhyiyozazhzu"
))}  # fmt: skip
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SCRIPTS = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]", "th": "[\u0e00-\u0e7f]"}
_SCRIPTS |= {"lo": "[\u0e80-\u0eff]", "bo": "[\u0f00-\u0fff]", "my": "[\u1000-\u109f]"}
_SCRIPTS |= {"km": "[\u1780-\u17ff]"}


def language_code(given: str) -> str:
    """`German`, `de-AT` and `DE` are `de`."""
    first = re.split("[-_]", given.strip().lower())[0]
    return _CODES.get(first, first)


def unspaced_language(passage: str) -> str | None:
    """Its language, if it is written mostly without spaces. Words of other scripts may be in it."""
    start = passage[:1000]
    if start.isascii() or len(_UNSPACED.findall(start)) <= len(start.split()):
        return None
    return next((code for code, script in _SCRIPTS.items() if re.search(script, start)), "zh")


def row_language(declared: str | None, script: str | None) -> str | None:
    """A name that is not known gives way to the script."""
    code = declared and language_code(declared)
    return code if code in _KNOWN else script or code


def domain_language(questions: Counter[str | None]) -> str:
    """From how many of its questions have each language. None is for those that say nothing."""
    if len(questions) == 1:
        return next(iter(questions)) or ENGLISH
    commonest, count = questions.most_common(1)[0]
    if commonest is None:  # A few passages in another script leave an English domain as it is.
        return ENGLISH if count > 0.95 * questions.total() else MIXED
    # So do a few of numbers and names alone, or without kana, an unspaced one.
    is_unspaced = all(code is None or code in BY_CHARACTER for code in questions)
    return commonest if is_unspaced and questions[None] < 0.1 * questions.total() else MIXED


def languages_of(found: Mapping[str, str], asked: str | Mapping[str, str] | None) -> dict[str, str]:
    """By domain, those that are not English. What is `asked` overrides what was `found`."""
    asked = {EVERY: asked} if isinstance(asked, str) else asked or {}
    names = {domain: asked.get(domain) or asked.get(EVERY) or own for domain, own in found.items()}
    return {d: code for d, name in names.items() if (code := language_code(name)) != ENGLISH}


def check_languages(asked: str | Mapping[str, str] | None, domains: Collection[str]) -> None:
    for domain, name in ({EVERY: asked} if isinstance(asked, str) else asked or {}).items():
        if domain != EVERY and domain not in domains:
            raise unknown("domain for language:", domain, domains)
        if language_code(name) not in _KNOWN:
            raise InputError(
                f"language must be an ISO 639-1 code such as de or zh, but is {name!r}."
            )


def scoring_rules(languages: Mapping[str, str]) -> str:
    """How the domains that are not English are scored, in words."""
    rules = defaultdict(list)
    for domain, code in sorted(languages.items()):
        rule = "by character" if code in BY_CHARACTER else f"by MLQA's rules for {code}"
        rules["by each question's own language" if code == MIXED else rule].append(domain)
    return " ".join(f"Scored {rule}: {', '.join(domains)}." for rule, domains in rules.items())
