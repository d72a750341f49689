# harness run few-shot
question: Does meta-learning need fewer questions from a new domain than fine-tuning does?
data: robustqa
seeds: {max: 10}
adapt: {shots: {grid: [0, 8, 32, 96]}}
arms:
  baseline: {method: baseline, adapt: {repeats: 4}}
  baseline-head: {method: baseline, adapt: {kind: head}}
  maml-linear: {method: maml-linear}
