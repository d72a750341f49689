# harness run results/longer-training.yaml
question: Does KL make the question-type discriminator sure and wrong, given eight times the steps?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_val: data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
precision: fp32  # so that any machine can add seeds
question_types: {trec: data/trec, model: sentence-transformers/all-MiniLM-L6-v2}
seeds: 1
windows: {length: 256, stride: 32}
train: {max_steps: 4000, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {kind: none}
arms:
  baseline: {method: baseline, probes: true}
  friendly-kl: {method: friendly-kl}
