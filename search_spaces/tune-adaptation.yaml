# harness run tune-adaptation
question: How should a trained baseline be adapted to the new domains?
data: robustqa
seeds: 5
arms:
  baseline: {method: baseline}
  tuned:  # only adaptation varies, so each seed is trained once
    method: baseline
    adapt:
      kind: {choice: [finetune, head]}
      lr: {log_uniform: [3e-6, 3e-4], when: {adapt.kind: finetune}}
      epochs: {int: [1, 20], when: {adapt.kind: finetune}}
      steps: {int: [10, 200], when: {adapt.kind: head}}
search: {runs: 50, seeds: 3}
