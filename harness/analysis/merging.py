"""Several studies' ledgers as one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from harness.analysis.sources import Source
from harness.errors import InputError
from harness.store.entries import SCORED, ArmInfo, Display, Manifest, RunEntry, TrialEntry
from harness.store.history import History

if TYPE_CHECKING:
    from harness.analysis.results import Results

Named = TypeVar("Named", ArmInfo, RunEntry, TrialEntry)


def merge(
    studies: Sequence["Results"],
) -> tuple[Manifest, list[RunEntry], list[TrialEntry], dict[str, Source]]:
    """Arms of one name, configuration and code pool their seeds; other namesakes get a prefix."""
    _check_rules(studies)
    labels = _labels(studies)
    clashing = _clashing_families(studies)
    arms: dict[str, ArmInfo] = {}
    runs: dict[tuple[str, int], RunEntry] = {}
    trials: list[TrialEntry] = []
    sources: dict[str, Source] = {}
    for label, study in zip(labels, studies, strict=True):
        for arm in study.manifest.arms:
            arm = _renamed(arm, label, clashing)
            arms.setdefault(arm.name, arm)
        trials += [_renamed(trial, label, clashing) for trial in study.trial_entries]
        for entry in study.entries:
            run = _renamed(entry, label, clashing).model_copy(
                update={"run": f"{label}/{entry.run}"}
            )
            sources[run.run] = study.source_of(entry)
            held = runs.get((run.arm, run.seed))
            if held is None or held.status not in SCORED:
                runs[run.arm, run.seed] = run

    history: dict[str, History] = {}
    for study in studies:
        for config, own in study.manifest.history_after(study.entries).items():
            history[config] = history.get(config, own).then(*own.looks)
    manifests = dict(zip(labels, (study.manifest for study in studies), strict=True))
    first = studies[0].manifest
    named = {arm.family for arm in first.arms if first.reference in arm.names}
    manifest = first.model_copy(
        update={
            "name": " + ".join(labels),
            "question": _joined(m.question for m in manifests.values()),
            "note": _joined(m.note for m in manifests.values()),
            "arms": tuple(arms.values()),
            "reference": f"{labels[0]}/{first.reference}" if named & clashing else first.reference,
            "seeds": tuple(sorted({seed for m in manifests.values() for seed in m.seeds})),
            "ensemble": any(m.ensemble for m in manifests.values()),
            "synthetic": any(m.synthetic for m in manifests.values()),
            "caveats": tuple(dict.fromkeys(c for m in manifests.values() for c in m.caveats)),
            "history": history,
            "report": Display(
                names={k: v for m in manifests.values() for k, v in m.report.names.items()}
            ),
            "max_seeds": None,
            "wandb": None,
            "study": {label: m.study for label, m in manifests.items()},
            "versions": _pooled([m.versions for m in manifests.values()]),
            "hardware": _pooled([m.hardware for m in manifests.values()]),
        }
    )
    return manifest, list(runs.values()), trials, sources


def _check_rules(studies: Sequence["Results"]) -> None:
    if not studies:
        raise InputError("there are no studies to combine.")
    rules = {
        f"chooses on {m.selection_stage} {m.selection_split} and reports {m.reported_split}": m.name
        for m in (study.manifest for study in studies)
    }
    if len(rules) > 1:
        told = ", but ".join(f"{name} {rule}" for rule, name in rules.items())
        raise InputError(f"these studies cannot share a table: {told}.")


def _labels(studies: Sequence["Results"]) -> list[str]:
    names = [study.manifest.name for study in studies]
    return [
        name if names.count(name) == 1 else f"{name}#{names[: place + 1].count(name)}"
        for place, name in enumerate(names)
    ]


def _clashing_families(studies: Sequence["Results"]) -> set[str]:
    """The family names that mean different things in different studies."""
    meanings: dict[tuple[str, str, str], set[object]] = defaultdict(set)
    for place, study in enumerate(studies):
        for arm in study.manifest.arms:
            meanings[arm.family, arm.name, "search"].add(place if arm.searched else None)
        code: dict[tuple[str, str], set[str]] = defaultdict(set)
        for entry in (entry for entry in study.entries if entry.trial is None):
            meanings[entry.family, entry.arm, "config"].add(entry.config)
            if entry.status in SCORED:
                own = (record.code for record in entry.stages.fitted.values())
                code[entry.family, entry.arm].update(own)
        for (family, name), fingerprints in code.items():
            meanings[family, name, "code"].add(frozenset(fingerprints))
    families = {family for (family, _, _), seen in meanings.items() if len(seen) > 1}
    # An arm's conditions are renamed together.
    every = [arm for study in studies for arm in study.manifest.arms]
    stems = {arm.stem for arm in every if arm.family in families}
    families |= {arm.family for arm in every if arm.stem in stems}
    # A search's family is its arm, which may be one point of a grid.
    return families | {arm.name for arm in every if arm.family in families}


def _renamed(item: Named, label: str, clashing: set[str]) -> Named:
    fields = {"name", "arm", "family"} if item.family in clashing else set()
    if isinstance(item, ArmInfo) and item.base in clashing:
        fields.add("base")
    if isinstance(item, ArmInfo) and item.given_name and item.family in clashing:
        fields.add("given_name")
    return item.model_copy(
        update={field: f"{label}/{name}" for field, name in item if field in fields}
    )


def _joined(texts: Iterable[str | None]) -> str | None:
    return " ".join(dict.fromkeys(filter(None, texts))) or None


def _pooled(mappings: list[dict[str, str]]) -> dict[str, str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return {key: "; ".join(dict.fromkeys(m[key] for m in mappings if key in m)) for key in keys}
