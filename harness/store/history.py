"""How often a configuration's results have been judged. Each time raises the bar for the next."""

from pydantic import BaseModel

FIRST_SEEDS = 3
"""Those at a sequential design's first look."""
MAX_SEQUENTIAL = 200
"""The most seeds of a sequential design. Each look's level is worked out from all earlier ones."""


class History(BaseModel, frozen=True):
    arm: str = ""
    repeats: int = 1
    looks: tuple[int, ...] = ()
    """The counts of seeds at which it has been judged, in the order that they came."""
    fixed_seeds: int = 0
    """The largest of them that a study gave as its count."""
    max_seeds: int | None = None
    """That of the sequential design which judged it first, if one did."""
    retests: int = 0
    """How often its arm had been judged before, with other seeds, repeats or another winner."""
    seeds: tuple[int, ...] = ()
    """Those that the study gave it, or might have."""

    @property
    def is_judged(self) -> bool:
        """One seed gives no verdict."""
        return any(count > 1 for count in self.looks)

    def on(self, seeds: tuple[int, ...]) -> "History":
        """Other seeds, which neither add to its own nor are among them, are a retest."""
        if set(seeds) <= set(self.seeds):
            return self
        is_other = not set(self.seeds) <= set(seeds)
        return self.model_copy(update={"seeds": seeds, "retests": self.retests + is_other})

    def less(self, unused: int) -> "History":
        """As a comparison sees it that cannot use so many of its seeds."""
        looks = (count if count < 2 else max(count - unused, 2) for count in self.looks)
        return self.model_copy(update={"looks": tuple(dict.fromkeys(looks))})

    def then(self, *looks: int) -> "History":
        return self.model_copy(update={"looks": tuple(dict.fromkeys((*self.looks, *looks)))})
