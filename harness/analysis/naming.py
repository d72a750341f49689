"""The names that a report shows, and which arms and domains it shows in what order."""

from collections.abc import Iterable, Mapping

from harness.store.entries import ArmInfo, Display
from harness.store.labels import point_label


class Naming:
    def __init__(self, display: Display, infos: Mapping[str, ArmInfo]) -> None:
        self._display, self._infos = display, infos

    def __call__(self, name: str) -> str:
        """That of an arm, a family, a domain or a setting. A grid's point follows its arm's."""
        names = self._display.names
        if name in names or not names:
            return names.get(name, name)
        stem, bracket, point = name.partition("[")
        values = (value.partition("=") for value in point.split(","))
        point = ",".join(names.get(key, key) + sign + value for key, sign, value in values)
        return names.get(stem, stem) + " " * bool(bracket and stem in names) + bracket + point

    def line(self, info: ArmInfo, *without: str) -> str:
        """An arm's name, less the settings that a figure shows in another way."""
        values = {k: v for k, v in (info.condition | info.point).items() if k not in without}
        return self(info.stem.partition("[")[0] + point_label(values))

    def arms(self, arms: Iterable[str]) -> list[str]:
        """Those of them that are shown, in order."""
        if not (wanted := self._display.arms):
            return list(arms)
        infos = [self._infos[arm] for arm in arms]
        found = (i.name for name in wanted for i in infos if name in i.names)
        return list(dict.fromkeys(found))

    def domains(self, domains: list[str]) -> list[str]:
        return [domain for domain in self._display.domains or domains if domain in domains]
