# harness run seed-robustness
question: Do the methods' published gains over the baseline hold across seeds?
data: robustqa
seeds: {max: 20}
adapt: {repeats: 4}
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  friendly-kl: {method: friendly-kl}
  friendly-nll: {method: friendly-nll}
  maml-linear: {method: maml-linear}
  maml-mlp: {method: maml-mlp}
