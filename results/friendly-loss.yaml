# harness run results/friendly-loss.yaml
question: Does the friendly discriminator help only with KL, and not with NLL?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
  ood_test: data/500/ood_test
model: google/bert_uncased_L-2_H-128_A-2
precision: fp32  # so that any machine can add seeds
question_types: {trec: data/trec, model: sentence-transformers/all-MiniLM-L6-v2}
seeds: {max: 6}
windows: {length: 256, stride: 32}
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
lambda_adv: {grid: [0.005, 0.05, 0.3, 1.0]}
lambda_friend: {same_as: lambda_adv}
arms:
  baseline: {method: baseline, probes: true}
  kl: {method: friendly-kl}
  nll: {method: friendly-nll}
  placebo: {method: friendly-kl, question_types: {shuffled: true}}
