"""A small synthetic corpus, so that the demo needs no data download.

A passage states a few facts about two things, and a question asks for one of them. The other
thing's facts are distractors. Each domain has its own subjects, its own wording, and its own mix
of question types, and the three new domains share no sentence pattern with the training ones.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass

_TYPES = ("HUM", "LOC", "NUM", "ENTY", "DESC", "ABBR")
_ANSWERS = {
    "HUM": "farmers, sailors, a baker, the mayor, two monks, a retired pilot, students, miners, "
    "the local doctor, a young poet, nurses, soldiers, the bishop, a carpenter",
    "LOC": "Peru, Norway, Kenya, New Zealand, Lisbon, Texas, southern Italy, Japan, Chile, Cairo, "
    "the Alps, Quebec, Vienna, northern India",
    "ENTY": "oak, copper, glass, red brick, steel, bamboo, white marble, clay, silk, granite, "
    "recycled paper, leather, bronze, pine",
    "DESC": "to save money, to attract visitors, to honour the dead, to win a bet, to store grain, "
    "to test a theory, to train recruits, to replace an older one, to mark the peace",
}
_NAMES = "amber, north, royal, silver, quiet, eastern, golden, old, green, winter, little, grand"
_QUESTIONS = {
    "HUM": ("Who built the {s}?", "Who made the {s}?", "By whom was the {s} created?"),
    "LOC": ("Where is the {s}?", "Where can the {s} be found?", "What place has the {s}?"),
    "NUM": ("When was the {s} finished?", "In what year did the {s} appear?"),
    "ENTY": ("What is the {s} made of?", "Which material is in the {s}?"),
    "DESC": ("Why was the {s} made?", "What is the purpose of the {s}?"),
    "ABBR": ("What is the {s} called for short?", "How is the {s} abbreviated?"),
}


@dataclass(frozen=True)
class _Domain:
    subjects: str
    sentences: str
    """One pattern for each of `_TYPES`, between bars."""
    mix: tuple[int, ...]
    """How often each type comes up."""


_TRAINING = {
    "almanac": _Domain(
        "bridge, tower, library, theatre, temple",
        "The {s} was built by {a}.|The {s} stands in {a}.|The {s} was finished in {a}.|"
        "The {s} is made of {a}.|The {s} was put up {a}.|The {s} is known as {a}.",
        (4, 4, 4, 2, 1, 1),
    ),
    "newswire": _Domain(
        "ferry, factory, stadium, clinic, market",
        "Officials credit the {s} to {a}.|Reporters found the {s} in {a}.|"
        "Work on the {s} ended in {a}, they said.|The {s} uses {a}, a report says.|"
        "Backers wanted the {s} {a}.|Papers shorten the {s} to {a}.",
        (5, 2, 2, 2, 4, 1),
    ),
    "forum": _Domain(
        "canoe, guitar, cabin, clock, kite",
        "i think the {s} came from {a}.|saw the {s} last week in {a}.|my {s} dates from {a}.|"
        "the {s} is mostly {a} btw.|they did the {s} just {a}.|we call the {s} {a} here.",
        (2, 2, 2, 5, 2, 3),
    ),
}
_NEW = {
    "catalogue": _Domain(
        "vase, mask, shield, loom, lantern",
        "{s}, maker: {a};|{s}, origin: {a};|{s}, date: {a};|{s}, medium: {a};|"
        "{s}, intent: {a};|{s}, code: {a};",
        (3, 3, 3, 3, 1, 3),
    ),
    "fable": _Domain(
        "throne, mill, gate, harp, well",
        "It was {a} who shaped the {s}.|Far off in {a} lay the {s}.|The year {a} brought the {s}.|"
        "From {a} they carved the {s}.|Hoping {a}, they raised the {s}.|{a}, they named the {s}.",
        (5, 3, 1, 2, 4, 1),
    ),
    "minutes": _Domain(
        "depot, fountain, shelter, pier, archive",
        "As for the {s}, thanks go to {a}.|The site agreed for the {s} is {a}.|"
        "Since {a} the {s} has been open.|Members chose {a} for the {s}.|"
        "The aim of the {s} is {a}.|Hereafter {a} means the {s}.",
        (2, 3, 4, 2, 3, 2),
    ),
}
_PASSAGES = {"id_train": 400, "id_val": 25, "ood_train": 8, "ood_val": 25, "ood_test": 100}


def generate() -> Iterator[tuple[str, str, list[dict[str, object]]]]:
    """Each split's and domain's passages, two questions apiece."""
    for split, count in _PASSAGES.items():
        for name, domain in (_TRAINING if split.startswith("id") else _NEW).items():
            draws = random.Random(f"{split} {name}")
            yield (
                split,
                name,
                [_passage(domain, draws, f"{name}-{split}-{n}") for n in range(count)],
            )


def _passage(domain: _Domain, draws: random.Random, name: str) -> dict[str, object]:
    patterns = dict(zip(_TYPES, domain.sentences.split("|"), strict=True))
    pairs = zip(*(draws.sample(w.split(", "), 2) for w in (_NAMES, domain.subjects)), strict=True)
    facts = [
        (" ".join(subject), kind, _answer(kind, draws))
        for subject in pairs
        for kind in dict.fromkeys(draws.choices(_TYPES, domain.mix, k=3))
    ]
    draws.shuffle(facts)
    context = ""
    questions: list[dict[str, object]] = []
    for subject, kind, answer in facts:
        before, after = (part.format(s=subject) for part in patterns[kind].split("{a}"))
        questions.append(
            {
                "id": f"{name}-{len(questions)}",
                "question": draws.choice(_QUESTIONS[kind]).format(s=subject),
                "type": kind,
                "answers": [{"text": answer, "answer_start": len(context) + len(before)}],
            }
        )
        context += f"{before}{answer}{after} "
    return {"context": context.rstrip(), "qas": draws.sample(questions, 2)}


def _answer(kind: str, draws: random.Random) -> str:
    if kind == "NUM":
        return str(draws.randrange(1800, 2000))
    if kind == "ABBR":
        return "".join(draws.sample("BCDFGHKLMNPRSTV", 3))
    return draws.choice(_ANSWERS[kind].split(", "))
