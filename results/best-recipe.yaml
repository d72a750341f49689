# harness run results/best-recipe.yaml
question: Does the best recipe beat the adapted baseline in as many steps, and which parts matter?
note: A small-scale study, not a replication.
data: data/small
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: data/trec, model: distilbert/distilbert-base-uncased}
seeds: 5
ensemble: true
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
reference: baseline
arms:
  baseline: {method: baseline, probes: true}  # shared with seed-robustness
  recipe:
    method: baseline
    train: {max_steps: 594, mix_ood: 8, dropout: 0}
    adapt: {kind: none}
ablate:
  base: recipe
  changes:
    no-mixing: {train: {mix_ood: 0}}
    dropout: {train: {dropout: 0.1}}
    two-phases: {train: {max_steps: 500}, adapt: {kind: finetune}}
