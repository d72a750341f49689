"""Output folders with made-up scores, written through the real store and ledger."""

import numpy as np
import polars as pl

from harness.analysis.results import load_results
from harness.store.entries import ArmInfo, Manifest, RunEntry
from harness.store.ledger import Ledger
from harness.store.metadata import BY_KIND
from harness.store.records import content_key
from harness.store.store import Store

TYPES = ("HUM", "LOC", "NUM")
SPLITS = ("id_val", "ood_val", "ood_test")
SHAPE = {"width": 8, "layers": 1, "heads": 1, "max_length": 64}


class Study:
    """Add arms and runs, then call `results()`. Each passage has two questions."""

    def __init__(self, folder, domains=("news", "wiki"), questions=12, types=True, **manifest):
        self.folder, self.manifest = folder, manifest
        self.store = Store(folder / "store").create()
        self.arms, self.entries, self.trials = {}, [], []
        self.questions = pl.DataFrame(
            {
                "id": f"{domain}-{i}",
                "domain": domain,
                "passage": place * questions + i // 2,
                "question": f"Secret question {i} of {domain}?",
                "answers": [f"secret gold {i}"],
                "type": TYPES[i % 3] if types else None,
            }
            for place, domain in enumerate(domains)
            for i in range(questions)
        )
        self._shared, self._count = {}, 0

    def put(self, kind, files=(), **facts):
        def compute(folder):
            for name, frame in dict(files).items():
                (frame.write_ipc if name.endswith("arrow") else frame.write_parquet)(folder / name)
            return BY_KIND[kind].model_validate(facts)

        self._count += 1
        return self.store.put(kind, str(self._count), "code", compute)

    def shared(self, data):
        if data not in self._shared:
            domains = {
                domain: dict.fromkeys(("questions", "labelled", "typed"), count)
                | {"passages": count // 2, "repaired": 0, "no_span": 0, "sources": [f"hash-{data}"]}
                for domain, count in self.questions["domain"].value_counts().sort("domain").rows()
            }
            passages = pl.DataFrame(
                {"context": f"Secret passage {n}"}
                for n in range(self.questions["passage"].max() + 1)
            )
            files = {"questions.arrow": self.questions, "passages.arrow": passages}
            asked = self.put("questions", files, domains=domains)
            self._shared[data] = {f"questions/{split}": asked for split in SPLITS} | {
                "encoder": self.put("encoder", revision="abc123", parameters=1000, **SHAPE)
            }
        return self._shared[data]

    def score(self, f1):
        """`f1` is one number, or one for each question with NaN for no score."""
        values = pl.Series(np.broadcast_to(f1, len(self.questions)).astype(float)).fill_nan(None)
        answers = self.questions.select("domain", "passage", "id").with_columns(
            f1=values, em=(values == 100) * 100.0, answer="secret answer " + values.cast(pl.String)
        )
        means = answers.drop_nulls("f1").group_by("domain").agg(pl.mean("f1", "em"), pl.len())
        domains = {d: {"f1": f, "em": e, "questions": n} for d, f, e, n in sorted(means.rows())}
        # Runs that score the same are still other runs.
        answers = answers.with_columns(made=self._count)
        return self.put("score", {"answers.parquet": answers}, domains=domains)

    def arm(self, name, **info):
        self.arms[name] = ArmInfo(name=name, **{"family": name.partition("[")[0]} | info)

    def run(self, arm, seed, f1=None, scores=(), stages=(), settings=(), **fields):
        """`f1` fills every stage and split that `scores` does not name."""
        if arm not in self.arms and "trial" not in fields:
            self.arm(arm)
        defaults = {"model": "tiny-bert", "data": "toy", "adapt.kind": "finetune"}
        settings = defaults | (self.arms[arm].point if arm in self.arms else {}) | dict(settings)
        records = dict(self.shared(settings["data"]))
        if f1 is not None:
            record = self.score(f1)
            records |= {
                f"{s}/{split}": record for s in ("zero_shot", "adapted") for split in SPLITS
            }
        records |= {role: self.score(values) for role, values in dict(scores).items()}
        entry = {
            "run": f"{arm}-{seed}",
            "family": self.arms[arm].family if arm in self.arms else arm.partition("[")[0],
            "config": content_key([arm, settings]),
            "method": "baseline",
            "status": "done",
            "seconds": 10.0,
        }
        self.entries.append(
            RunEntry(
                arm=arm, seed=seed, settings=settings, stages=records | dict(stages),
                **entry | fields,
            )
        )  # fmt: skip
        return self.entries[-1]

    def runs(self, arm, means, **fields):
        for seed, f1 in enumerate(means):
            self.run(arm, seed, f1, **fields)
        return self

    def training(self, steps=(10, 20, 30), **metrics):
        """A `train` record with these values of each metric at the steps."""
        rows = [
            (step, metric, float(value))
            for metric, values in metrics.items()
            for step, value in zip(steps, values, strict=True)
        ]
        curves = pl.DataFrame(rows, schema=["step", "metric", "value"], orient="row")
        chance = {name: float(np.log(3)) for name in ("domain", "type") if name in metrics}
        return self.put("train", {"curves.parquet": curves}, chance=chance, steps=1, diverged=False)

    def probing(self, guess, confidence, domain=80.0, type=60.0):
        guesses = self.questions.select("domain", "id", "type").with_columns(
            guess=pl.Series(guess), confidence=pl.Series(confidence, dtype=float)
        )
        probes = {
            "domain": {"accuracy": domain, "majority": 50.0},
            "type": {"accuracy": type, "majority": 100 / 3},
        }
        return self.put("probe", {"guesses.parquet": guesses}, probes=probes)

    def results(self):
        manifest = {
            "name": self.folder.name,
            "store": "store",
            "arms": tuple(self.arms.values()),
            "reference": next(iter(self.arms)),
            "seeds": sorted({entry.seed for entry in self.entries if entry.trial is None}),
            "selection_stage": "adapted",
            "selection_split": "ood_val",
            "reported_split": "ood_test",
            "margin": 1.0,
        }
        Ledger(self.folder).begin(Manifest(**manifest | self.manifest), self.entries + self.trials)
        return load_results(self.folder)


def lifelike(study, gains, seeds):
    """Noisy runs with curves and probes, for arms that truly gain this much F1."""
    rng = np.random.default_rng(0)
    size, steps = len(study.questions), np.arange(10, 1010, 10)
    difficulty = rng.normal(0, 1, size)
    for arm, gain in gains.items():
        for seed in range(seeds):
            skill = difficulty + rng.normal(gain / 36, 0.015) + rng.normal(0, 0.4, size)
            decay = np.exp(-steps / (300 + 10 * gain)) + rng.normal(0, 0.02, len(steps))
            wrong = rng.random(size) < 0.2
            guess = np.where(wrong, rng.choice(TYPES, size), study.questions["type"].to_numpy())
            stages = {
                "train": study.training(
                    steps, qa=1 + 4 * decay, domain=0.6 + decay / 2, type=0.3 + 0.8 * decay
                ),
                "probe": study.probing(
                    guess.astype(str), rng.uniform(0.5, 1, size), rng.normal(80 - gain, 2)
                ),
            }
            zero_shot = {"zero_shot/ood_test": 100.0 * (skill > 0.2)}
            study.run(arm, seed, 100.0 * (skill > 0), zero_shot, stages)
    return study
