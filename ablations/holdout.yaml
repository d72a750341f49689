# harness run holdout
question: Does an adversary help on a domain that training has never seen?
data: robustqa
holdout: each  # SQuAD, NewsQA and Natural Questions, in turn
seeds: {max: 10}
arms:
  baseline: {method: baseline}
  adversarial: {method: adversarial, lambda_adv: {grid: [0.01, 0.5]}}
