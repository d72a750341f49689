# harness run tune-baseline
question: Does tuning beat the default recipe for the baseline?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline}
  tuned:
    method: baseline
    train:
      lr: {log_uniform: [1e-5, 1e-4]}
      batch_size: {choice: [16, 32]}
      warmup: {choice: [null, 0.1]}
    start: [{train: {lr: 3e-5, batch_size: 16, warmup: null}}]
search: {runs: 50}
