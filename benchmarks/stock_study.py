"""The stock side of `benchmarks.study`. Its arguments are DATA STEPS EPOCHS SCRATCH."""

import copy
import sys
from pathlib import Path

import datasets
import ray
import torch
import transformers
from ray import tune
from torch.nn.functional import cross_entropy

from benchmarks import peers, stock_qa
from benchmarks.study import FOLDERS, LAMBDAS, LR, MODEL, RATES, SEEDS
from harness.engine.private_ray import local_environment, restore_home
from harness.engine.ray_cluster import kept_local
from harness.methods.discriminators import classifier


def fresh_model():
    restore_home()
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(MODEL)
    width = model.config.hidden_size
    model.discriminator = classifier(width, width, 2, 3)
    return model


class Adversarial(transformers.Trainer):
    """One encoder pass a step, as ours. A trial is training, then fine-tuning, then scoring."""

    def compute_loss(self, model, inputs, **_):
        domain = inputs.pop("domain")
        output = model(**inputs, output_hidden_states=True)
        h = output.hidden_states[-1][:, 0]
        frozen = {name: weight.detach() for name, weight in model.discriminator.named_parameters()}
        fooled = -torch.func.functional_call(model.discriminator, frozen, h).log_softmax(-1).mean()
        learns = cross_entropy(model.discriminator(h.detach()), domain)
        return output.loss + self.args.lambda_adv * fooled + learns

    def evaluate(self, *_, **__):
        """The search calls this once training has ended."""
        options = copy.copy(self.args)
        options.max_steps, options.learning_rate = -1, options.adapt_lr
        ood_train = datasets.load_from_disk(self.scratch / "ood_train").remove_columns("domain")
        trainer = transformers.Trainer(self.model, options, self.data_collator, ood_train)
        trainer.train()
        encoded = stock_qa.cut(self.eval_dataset, self.data_collator.tokenizer)
        return {"eval_f1": stock_qa.f1(trainer, self.eval_dataset, encoded)}


def main(data, steps, epochs, scratch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    splits = {split: stock_qa.read(data / name) for split, name in FOLDERS.items()}
    for split in ("id_train", "ood_train"):
        rows = stock_qa.labelled(splits[split], tokenizer)
        datasets.Dataset.from_list(rows).save_to_disk(scratch / split)
    options = peers.tuned_arguments(
        scratch,
        per_device_train_batch_size=16,
        learning_rate=LR,
        lr_scheduler_type="constant",
        max_steps=steps,
        num_train_epochs=epochs,
    )
    options.lambda_adv = options.adapt_lr = 0.0
    trainer = Adversarial(
        model_init=fresh_model,
        args=options,
        data_collator=transformers.DataCollatorWithPadding(tokenizer),
        train_dataset=datasets.load_from_disk(scratch / "id_train"),
        eval_dataset=splits["ood_val"],
    )
    trainer.scratch = scratch
    grids = {"lambda_adv": LAMBDAS, "seed": SEEDS, "adapt_lr": RATES}
    with kept_local(local_environment(scratch) | {"RAY_AIR_NEW_OUTPUT": "0"}):
        ray.init(include_dashboard=False, object_store_memory=200 << 20, log_to_driver=False)
        best = trainer.hyperparameter_search(
            hp_space=lambda _: {name: tune.grid_search(values) for name, values in grids.items()},
            compute_objective=lambda metrics: metrics["eval_f1"],
            n_trials=1,
            direction="maximize",
            backend="ray",
            resources_per_trial={"cpu": 1},
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            verbose=0,
        )
    table = best.run_summary.results_df
    print(table.groupby(["config/lambda_adv", "config/adapt_lr"])["objective"].agg(["mean", "std"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
