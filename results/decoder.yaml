# harness run results/decoder.yaml
question: What did the course's ban on one-token answers cost?
note: A small-scale study, not a replication.
data: data/small
model: google/bert_uncased_L-2_H-128_A-2
question_types: {trec: data/trec, model: distilbert/distilbert-base-uncased}
seeds: 5
train: {max_steps: 500, lr: 5e-4, warmup: 0.1, clip: 1.0}
adapt: {epochs: 2}
probes: true  # to share the training of seed-robustness
arms:
  correct: {method: baseline}
  course: {method: baseline, min_answer_tokens: 2}
