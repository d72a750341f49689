# harness run results/seed-robustness.yaml
question: Does any of the five methods beat the baseline across seeds?
note: A small-scale study, not a replication.
data: data/small
model: google/bert_uncased_L-2_H-128_A-2
precision: fp32  # so that any machine can add seeds
question_types: {trec: data/trec, model: sentence-transformers/all-MiniLM-L6-v2}
seeds: {max: 5}
windows: {length: 256, stride: 32}
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2, repeats: 2}
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl}
  friendly-nll: {method: friendly-nll}
  maml-linear: {method: maml-linear, support: recycled, support_size: 32}
  maml-mlp: {method: maml-mlp, support: recycled, support_size: 32}
