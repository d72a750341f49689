# harness run results/friendly-loss.yaml
question: Does the friendly discriminator help only with KL, and not with NLL?
note: A small-scale study, not a replication.
data: data/small
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: data/trec, model: distilbert/distilbert-base-uncased}
seeds: 5
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
lambda_adv: {log_uniform: [0.005, 1.0]}
lambda_friend: {same_as: lambda_adv}
reference: nll
arms:
  baseline: {method: baseline, probes: true}
  kl: {method: friendly-kl}
  nll: {method: friendly-nll}
  placebo: {method: friendly-kl, question_types: {shuffled: true}}
search: {configs: 8, seeds: 2, sampler: quasi-random}  # every arm tries the same values
