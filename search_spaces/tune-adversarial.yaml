# harness run tune-adversarial
question: Does a tuned adversary beat a baseline that is tuned as hard?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline, tune: true}
  adversarial:
    method: adversarial
    tune: true
    start: [{lambda_adv: 0.5}, {lambda_adv: 0.01}]  # the paper's λ, and Lee et al.'s
search: {runs: 50}
