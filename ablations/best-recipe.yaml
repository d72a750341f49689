# harness run best-recipe
question: Does this recipe beat the adapted baseline in as many steps, and which parts matter?
# An example, and no recommendation. It was chosen for BERT-tiny on an eighth of the suite, by a
# validation set of 382 questions, of which BioASQ's 128 are 19 distinct ones. There, mix_ood: 8 made
# a fifth of the training windows and fine-tuning took 94 steps. For your data, search again.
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
