# harness run results/recipe-search.yaml
question: Which options help the baseline, on validation data alone?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
seeds: [100, 101]
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
arms:
  baseline: {method: baseline}
  # A second round, on top of mixing:
  no-dropout: {train: {mix_ood: 8, dropout: 0}}
  flat-average: {train: {mix_ood: 8, dropout: 0, warmup: null, average: 0.1}}
  one-phase: {train: {mix_ood: {grid: [8, 20]}, dropout: 0, max_steps: 594}, adapt: {kind: none}}
ablate:
  base: baseline
  changes:
    mix: {train: {mix_ood: {grid: [4, 16]}}}
    per-domain: {adapt: {per_domain: true}}
    reinit: {train: {reinit_layers: 1}}
    average: {train: {average: 0.1}}
