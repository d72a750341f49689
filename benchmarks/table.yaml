# harness run benchmarks/table.yaml
# `table.csv` is each run's F1 on ood_val, which `search_quality --surfaces real` searches.
question: How does F1 depend on the rate and on λ?
data:
  id_train: ../results/data/small/indomain_train
  ood_val: ../results/data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
method: adversarial
seeds: 2
train: {max_steps: 300, lr: {grid: [1e-4, 2.5e-4, 6e-4, 1.5e-3, 4e-3]}, warmup: 0.1, clip: 1.0}
lambda_adv: {grid: [0.01, 0.1, 1.0, 10.0]}
