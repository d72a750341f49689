# harness run tune-maml-linear
question: Does tuned maml-linear beat a baseline that is tuned as hard?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline, tune: true}
  maml-linear:
    method: maml-linear
    tune: true
    start: [{inner_lr: 0.01, inner_steps: 10}]  # the paper's
search: {runs: 50}
