# harness run results/minilm.yaml
question: Do the discriminator methods gain 2 F1 out of domain, on a model that can answer?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/100/id_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
  ood_test: data/500/ood_test
model: sentence-transformers/all-MiniLM-L6-v2
precision: fp32  # so that any machine can add seeds
question_types: {trec: data/trec}
seeds: {max: 6}
margin: 2  # so "equivalent" rules out a gain of 2 F1
windows: {length: 256, stride: 32}
train: {max_steps: 320, lr: 2e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2, lr: 1e-4, repeats: 2}
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl}
  friendly-nll: {method: friendly-nll}
