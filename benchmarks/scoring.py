"""Scoring a split, from its text to F1, beside Trainer.predict with bf16 and dynamic padding.

    python -m benchmarks.scoring FOLDER --model tiny

FOLDER holds SQuAD-style files. Weights are random, and the same for both.
"""

import copy
import os
import tempfile
from pathlib import Path
from statistics import fmean

import torch
import transformers

from benchmarks import bench, peers, stock_qa
from harness.data.questions import opened
from harness.data.sources import sources_of
from harness.data.tokens import Corpus, write_tokens
from harness.doctor.peers import stock_model
from harness.doctor.timing import in_turn
from harness.model.batch import Batch
from harness.model.decoding import predict_spans
from harness.model.encoder import PretrainedQA
from harness.model.windows import Windows
from harness.settings import Windowing


class Silent(PretrainedQA):
    """Takes no time, so that what is left is decoding."""

    def forward(self, batch):
        return torch.zeros(batch.layout.tokens, 2, device=batch.device)


def main(given, scratch):
    os.environ["RAYON_NUM_THREADS"] = str(given.threads)
    torch.set_num_threads(given.threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.TOKENIZER)
    tokenizer.save_pretrained(scratch)
    work = bench.workload(given.model)
    model = stock_model(work)
    reader, kept = PretrainedQA(copy.deepcopy(model), work.precision, work.kernels), {}
    options = peers.tuned_arguments(scratch, per_device_eval_batch_size=8)
    trainer = transformers.Trainer(model, options, transformers.DataCollatorWithPadding(tokenizer))

    def ours():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with opened(sources_of(given.data, Path())) as (questions, _):
            template = write_tokens(questions, scratch / "tokenizer.json", folder)
            corpus = Corpus(questions, folder, template)
            kept["windows"] = Windows.cut(corpus.tokens, Windowing())
            scores = questions.score(corpus.answers(predict_spans(reader, kept["windows"])), {})
            kept["ours"] = fmean(d.f1 for d in questions.by_domain(scores).values())

    def tuned():
        questions = stock_qa.read(given.data)
        kept["tuned"] = stock_qa.f1(trainer, questions, stock_qa.cut(questions, tokenizer))

    silent = Silent(reader.model)
    stacks = {"ours": ours, "tuned": tuned}
    stacks["our decoding"] = lambda: predict_spans(silent, kept["windows"])
    seconds = in_turn(stacks, given.rounds)
    windows = kept["windows"]
    forward = bench.limit(work, [Batch(windows, work.device)]) / 3
    print(f"{len(windows):,} windows; F1 {kept['ours']:.2f} and {kept['tuned']:.2f}")
    bench.show(seconds | {"limit": forward})


if __name__ == "__main__":
    parser = bench.arguments(__doc__)
    parser.add_argument("data")
    parser.add_argument("--rounds", type=int, default=1)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
