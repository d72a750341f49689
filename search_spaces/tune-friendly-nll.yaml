# harness run tune-friendly-nll
question: Does tuned friendly-NLL beat a baseline that is tuned as hard?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline, tune: true}
  friendly-nll:
    method: friendly-nll
    tune: true
    start: [{lambda_adv: 0.3, lambda_friend: 0.3}]  # the paper's
search: {runs: 50}
