# harness run friendly-loss
question: Does the friendly discriminator help only with KL, and not with NLL?
data: robustqa
seeds: {max: 10}
adapt: {repeats: 4}
reference: nll
arms:
  baseline: {method: baseline, probes: true}
  adversarial: {method: adversarial, probes: true}
  kl:
    method: friendly-kl
    lambda_adv: &reported {grid: [0.2, 0.25, 0.3, 0.35, 0.4, 0.5]}
    lambda_friend: {same_as: lambda_adv}
  nll:
    method: friendly-nll
    lambda_adv: *reported
    lambda_friend: {same_as: lambda_adv}
