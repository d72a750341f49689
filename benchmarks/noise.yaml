# harness run benchmarks/noise.yaml
question: How much of the noise in KL minus NLL is training's, fine-tuning's and the questions'?
data:
  id_train: ../results/data/small/indomain_train
  ood_train: ../results/data/small/oodomain_train
  ood_test: ../results/data/small/oodomain_test
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: ../results/data/trec}
seeds: 4
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2, repeats: 3}
arms:
  nll: {method: friendly-nll}
  kl: {method: friendly-kl}
