# harness run friendly-components
question: Which parts of friendly-KL matter?
data: robustqa
seeds: {max: 10}
adapt: {repeats: 4}
arms:
  kl: {method: friendly-kl}
  baseline: {method: baseline, probes: true}
ablate:
  base: kl
  changes:
    no-adversary: {lambda_adv: 0}
    no-friend: {lambda_friend: 0}
    merged-types: {question_types: {classes: merged}}
    shuffled-types: {question_types: {shuffled: true}}  # the placebo
    empirical-prior: {prior: empirical}
    mean-input: {domain_reads: mean, type_reads: mean}
    earlier-layer: {domain_layer: -2, type_layer: -2}
