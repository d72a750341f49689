# harness run results/maml-support.yaml
question: Does MAML's recycled support give the F1 that the exact form does?
note: A small-scale study, not a replication.
data:
  id_train: data/small/indomain_train
  id_val: data/small/indomain_val
  ood_train: data/small/oodomain_train
  ood_val: data/small/oodomain_val
model: google/bert_uncased_L-2_H-128_A-2
seeds: 3
train: {max_steps: 200, lr: 5e-4, warmup: 0.1, clip: 1.0}
method: maml-linear
support_size: 32
arms:
  exact: {support: exact}
  recycled: {support: recycled}
