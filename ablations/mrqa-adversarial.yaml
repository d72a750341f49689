# harness run mrqa-adversarial
question: Does adversarial training help on MRQA 2019's six new domains?
# The setting of Lee, Kim and Park (2019), as their code's README gives it.
data: mrqa
model: google-bert/bert-base-uncased
seeds: {max: 10}
train: {epochs: 2, batch_size: 64, lr: 3e-5}
arms:
  baseline: {method: baseline}
  adversarial: {method: adversarial, lambda_adv: 0.01}
