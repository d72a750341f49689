# harness run maml
question: Does meta-learning help, beyond its head and its way of adapting?
data: robustqa
seeds: {max: 10}
adapt: {repeats: 4}
reference: baseline
arms:
  baseline: {method: baseline}
  # Controls: MAML's adaptation and its head, without meta-learning.
  baseline-head: {method: baseline, adapt: {kind: head}}
  baseline-mlp: {method: baseline, head: mlp}
  baseline-mlp-head: {method: baseline, head: mlp, adapt: {kind: head}}
  maml: {method: maml-linear}
ablate:
  base: maml
  changes:
    mlp: {method: maml-mlp}
    inner-steps: {inner_steps: {grid: [1, 5]}}
    second-order: {second_order: true}
    small-support: {support_size: 16}
    recycled: {support: recycled}  # an approximation, with no second encoder pass
    balanced: {train: {balanced: true}}  # the MAML paper's equal share for each domain
    finetune: {adapt: {kind: finetune}}
