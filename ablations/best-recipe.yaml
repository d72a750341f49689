# harness run best-recipe
question: Does the best recipe beat the adapted baseline in as many steps, and which parts matter?
# Chosen for this encoder on an eighth of the suite, where mix_ood: 8 made a fifth of the training
# windows and fine-tuning took 94 steps. For other data or encoders, search again.
data: robustqa
model: google/bert_uncased_L-2_H-128_A-2
seeds: 5
ensemble: true
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
reference: baseline
arms:
  baseline: {method: baseline}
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
