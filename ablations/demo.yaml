# harness run demo
question: On a small synthetic domain shift, does any method beat the baseline, and does adaptation?
data: demo
model: google/bert_uncased_L-2_H-128_A-2
seeds: 5
train: {max_steps: 36, batch_size: 12, lr: 1.5e-3, warmup: 0.1, clip: 1.0, dropout: 0}
adapt: {epochs: 6, steps: 15}
lambda_friend: {same_as: lambda_adv}
arms:
  baseline: {method: baseline, probes: true}
  no-adaptation: {method: baseline, probes: true, adapt: {kind: none}}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl, lambda_adv: &searched {log_uniform: [0.005, 1.0]}}
  friendly-nll: {method: friendly-nll, lambda_adv: *searched}
  maml-linear: {method: maml-linear, inner_steps: 2, support_size: 4}
  maml-mlp: {method: maml-mlp, inner_steps: 2, support_size: 4}
search: {runs: 5}
