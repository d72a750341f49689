# harness run results/seed-robustness.yaml
question: Do the reports' gains over the baseline hold across seeds?
note: A small-scale study, not a replication.
data: data/small
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: data/trec, model: distilbert/distilbert-base-uncased}
seeds: 5
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl}
  friendly-nll: {method: friendly-nll}
  maml-linear: {method: maml-linear, support: recycled, support_size: 32}
  maml-mlp: {method: maml-mlp, support: recycled, support_size: 32}
