# harness run decoder
question: What does a ban on one-token answers cost?
data: robustqa
seeds: {max: 10}
adapt: {repeats: 4}
arms:  # the two share their training
  correct: {method: baseline}
  course: {method: baseline, min_answer_tokens: 2}
