"""The train stage of a model that is taken as it is."""

from pathlib import Path

from safetensors.torch import save_file

from harness.stages.code import Code, model_code
from harness.stages.context import RunContext
from harness.stages.cost import Work
from harness.stages.stage import Correction
from harness.stages.train import TrainStage
from harness.stages.weights import WEIGHTS, head_widths
from harness.store.metadata import TrainingMetadata


class UntrainedStage(TrainStage):
    def parameters(self) -> dict[str, object]:
        run, inputs = self.run, self.run.inputs
        fresh_head = [head_widths(run.settings, inputs.encoder.metadata.width), run.seed]
        return {
            "as it is": [inputs.encoder, inputs.head],
            "head": None if run.fixed else fresh_head,
        }

    def corrections(self) -> list[Correction]:
        return []

    def code(self) -> Code:
        return model_code()

    def work(self, context: RunContext) -> Work:
        return Work(disk=4 * self.run.inputs.encoder.metadata.parameters)

    def compute(self, context: RunContext, folder: Path) -> TrainingMetadata:
        named = context.fresh_model().named_parameters(prefix="model")
        save_file({name: weight.detach().cpu() for name, weight in named}, folder / WEIGHTS)
        return TrainingMetadata(steps=0, best_step=0, diverged=False)
