"""A run as a graph of stages. Execution, sharing, `plan` and the time left all read it."""

from itertools import zip_longest

from harness.stages.adapt import AdaptHeads, AdaptStage, FineTune
from harness.stages.predict import PredictStage
from harness.stages.probe import ProbeStage
from harness.stages.question_types import ClassifierStage, TypesStage
from harness.stages.run_spec import RunSpec
from harness.stages.score import MeanScoreStage, ScoreStage
from harness.stages.stage import AnyStage
from harness.stages.train import TrainStage
from harness.stages.transform import TransformStage
from harness.stages.untrained import UntrainedStage
from harness.store.roles import Evaluation


def graph(run: RunSpec) -> list[AnyStage]:
    """Every stage after its parents. Those that most runs share come first."""
    stages, types, train = _training(run)
    repeats = [_adaptation(run, train, repeat) for repeat in range(run.settings.adapt.repeats)]
    unplaced = [stage for own in repeats for stage in own]
    if run.settings.adapt.kind == "head" and not run.only:
        # First, so that one pass over a split answers with the heads from before and after.
        stages, unplaced = stages + unplaced, []
    for evaluation, split in run.scored:
        if evaluation == "zero_shot":
            stages += _scoring(run, evaluation, split, train, [()])
        else:
            stages += *unplaced, *_scoring(run, evaluation, split, train, repeats)
            unplaced = []
    if run.probed:
        stages.append(ProbeStage(run, train, types))
    # A split that chooses the no-answer threshold is predicted for each one that is scored.
    return list({(id(stage.run), stage.role): stage for stage in stages}.values())


def _training(run: RunSpec) -> tuple[list[AnyStage], dict[str, TypesStage], TrainStage]:
    stages: list[AnyStage] = []
    types = {}
    if run.inputs.typing:
        classifier = ClassifierStage(run)
        splits = run.trained_splits if run.only else run.inputs.questions
        types = {split: TypesStage(run, classifier, split) for split in splits}
        stages += classifier, *types.values()
    dependencies: dict[str, object] = dict(run.files)
    for name, teacher in run.teachers.items():
        earlier, _, dependencies[name] = _training(teacher)
        stages += earlier
    transformed = {
        split: TransformStage(run, split, types.get(split), dependencies)
        for split in (run.trained_splits if run.transforms else ())
    }
    trained_types = {split: types[split] for split in run.trained_splits if types}
    train = (TrainStage if run.trains else UntrainedStage)(
        run, trained_types, transformed, dependencies
    )
    return [*stages, *transformed.values(), train], types, train


def _adaptation(run: RunSpec, train: TrainStage, repeat: int) -> tuple[AdaptStage, ...]:
    adapt = run.settings.adapt
    if adapt.kind == "finetune":
        domains = run.inputs.domains("ood_train") if adapt.per_domain else [None]
        return tuple(FineTune(run, train, domain, repeat) for domain in domains)
    return (AdaptHeads(run, train),) if adapt.kind == "head" else ()


def _scoring(
    run: RunSpec,
    evaluation: Evaluation,
    split: str,
    train: TrainStage,
    repeats: list[tuple[AdaptStage, ...]],
) -> list[AnyStage]:
    def predictions(of: str) -> list[PredictStage]:
        return [PredictStage(run, evaluation, of, train, a, n) for n, a in enumerate(repeats)]

    predicted, chosen_on = predictions(split), run.threshold_split(evaluation)
    choosers = predictions(chosen_on) if chosen_on else []
    scores = tuple(
        ScoreStage(run, predict, predict.repeat if repeats[1:] else None, chooser)
        for predict, chooser in zip_longest(predicted, choosers)
    )
    return [
        *choosers,
        *predicted,
        *scores,
        *([MeanScoreStage(run, split, scores)] if repeats[1:] else []),
    ]
