# harness run results/precision.yaml
question: Does bf16 give the F1 that fp32 does?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: data/trec, model: distilbert/distilbert-base-uncased}
seeds: 5
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
arms:
  fp32: {method: baseline, precision: fp32}
  bf16: {method: baseline, precision: bf16, probes: true}  # shared with seed-robustness
