# harness run demo
question: Do any of the six methods differ on a small synthetic domain shift?
data: demo
model: google/bert_uncased_L-2_H-128_A-2
seeds: 3
train: {max_steps: 140, lr: 1e-3, warmup: 0.1, clip: 1.0}
adapt: {epochs: 5}
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl}
  friendly-nll: {method: friendly-nll}
  maml-linear: {method: maml-linear, inner_steps: 2, support_size: 8}
  maml-mlp: {method: maml-mlp, inner_steps: 2, support_size: 8}
