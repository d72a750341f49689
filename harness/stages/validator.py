"""Scoring a model while it trains, to choose its checkpoint."""

import numpy as np

from harness.data.abstention import abstaining, best_threshold
from harness.model.decoding import LONGEST_ANSWER, Decoded, predict_with_heads
from harness.model.model import QAModel
from harness.model.windows import Windows
from harness.stages.context import Decoding, RunContext
from harness.store.metadata import TrainingMetadata


class Validator:
    """It decodes in the default way, so that studies of a stricter decoder share their training."""

    def __init__(self, context: RunContext, model: QAModel, split: str, windows: Windows) -> None:
        self._context, self._model, self._split, self._windows = context, model, split, windows
        self._limits = 1, max(context.run.settings.max_answer_tokens, LONGEST_ANSWER)
        self._answers: list[dict[str, Decoded]] = []
        """Of each call, by domain."""

    @classmethod
    def of(
        cls, context: RunContext, model: QAModel, split: str, domain: str | None = None
    ) -> "Validator | None":
        """None if there are no answers to compare with."""
        windows = context.validation_windows(split, domain)
        return None if windows is None else cls(context, model, split, windows)

    def __call__(self) -> float:
        """The model's mean F1 over domains."""
        context, windows, corpus = self._context, self._windows, self._context.corpus(self._split)
        decoded, by_domain = Decoded.blank(len(windows.tokens.passage)), {}
        for index, domain in enumerate(windows.tokens.domains):
            own, rows = windows[windows.domain == index], windows.tokens.domain == index
            (found,) = predict_with_heads(
                self._model, [{}], own, self._limits, lambda _: context.callback.tick()
            )
            by_domain[domain] = decoded[rows] = found[rows]
        self._answers.append(by_domain)
        questions, languages = corpus.questions, context.run.languages[self._split]
        answers, margins = corpus.answers(decoded.spans), decoded.margins
        counted = np.isin(np.arange(len(answers)), windows.question)
        threshold = best_threshold(questions, answers, margins, languages, counted)
        scores = questions.score(abstaining(questions, answers, margins, threshold), languages)
        scores[~counted] = np.nan
        return float(np.mean([d.f1 for d in corpus.questions.by_domain(scores).values()] or 0))

    def hand_on(self, trained: TrainingMetadata) -> None:
        """Leave the chosen checkpoint's answers for the stage that predicts this split."""
        context = self._context
        # A resumed run lacks its first calls.
        by_step = dict(zip(reversed(trained.val_f1), reversed(self._answers), strict=False))
        for domain, spans in by_step.get(trained.best_step or 0, {}).items():
            place = Decoding(context.computing[0], None, self._split, domain, self._limits)
            context.decoded[place] = spans
