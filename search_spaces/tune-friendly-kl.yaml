# harness run tune-friendly-kl
question: Does tuned friendly-KL beat a baseline that is tuned as hard?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline, tune: true}
  friendly-kl:
    method: friendly-kl
    tune: true
    start: [{lambda_adv: 0.3, lambda_friend: 0.3}]  # the paper's
search: {runs: 50}
