"""Windows, prediction and F1 on stock libraries, done the way transformers' own guides do them."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np

from harness.model.metrics import score_answer


def read(folder):
    """The questions of a folder of SQuAD-style files."""
    return [
        question | {"context": paragraph["context"], "domain": domain}
        for domain, file in enumerate(sorted(Path(folder).iterdir()))
        for article in json.loads(file.read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def cut(questions, tokenizer):
    return tokenizer(
        [question["question"] for question in questions],
        [question["context"] for question in questions],
        truncation="only_second",
        max_length=384,
        stride=128,
        return_overflowing_tokens=True,
    )


def labelled(questions, tokenizer):
    encoded, rows = cut(questions, tokenizer), []
    for window, owner in enumerate(encoded["overflow_to_sample_mapping"]):
        answer = questions[owner]["answers"][0]
        ends = answer["answer_start"], answer["answer_start"] + len(answer["text"]) - 1
        span = [encoded.char_to_token(window, char, sequence_index=1) for char in ends]
        start, end = (0, 0) if None in span else span
        labels = {"start_positions": start, "end_positions": end}
        domain = {"domain": questions[owner]["domain"]}
        rows.append({"input_ids": encoded["input_ids"][window]} | labels | domain)
    return rows


def f1(trainer, questions, encoded, candidates=20, longest=30):
    """The mean over domains."""
    rows = [{"input_ids": ids} for ids in encoded["input_ids"]]
    logits, best = trainer.predict(rows).predictions, {}
    for window, owner in enumerate(encoded["overflow_to_sample_mapping"]):
        inside = np.flatnonzero([part == 1 for part in encoded.sequence_ids(window)])
        first, last = logits[0][window], logits[1][window]
        starts, ends = (inside[np.argsort(-side[inside])[:candidates]] for side in (first, last))
        length = ends - starts[:, None]
        sums = np.where((length >= 0) & (length < longest), first[starts, None] + last[ends], -1e9)
        i, j = np.unravel_index(sums.argmax(), sums.shape)
        offsets = encoded.encodings[window].offsets
        text = questions[owner]["context"][offsets[starts[i]][0] : offsets[ends[j]][1]]
        best[owner] = max(best.get(owner, (-np.inf, "")), (sums[i, j], text))
    scores = defaultdict(list)
    for owner, (_, text) in best.items():
        golds = [answer["text"] for answer in questions[owner]["answers"]]
        scores[questions[owner]["domain"]].append(score_answer(text, golds)[0])
    return fmean(map(fmean, scores.values()))
