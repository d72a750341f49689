# harness run results/learning-rate.yaml
question: Which learning rates suit the baseline?
note: A small-scale study, not a replication.
data:  # no test split, since this study makes a choice
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
seeds: [100, 101]
train: {max_steps: 500, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
reference: baseline
arms:
  baseline: {train: {lr: {grid: [2.5e-4, 5e-4, 1e-3, 2e-3]}}}
  adaptation: {train: {lr: 5e-4}, adapt: {lr: {grid: [1.25e-4, 2.5e-4, 1e-3]}}}
