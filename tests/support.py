"""Toy models, toy data and ways to run a study, for the tests."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers
from tokenizers.processors import RobertaProcessing
from torch.nn.functional import scaled_dot_product_attention

from harness.cli.stale import staleness
from harness.data.questions import Questions, write_questions
from harness.data.readers import from_sources
from harness.data.sources import sources_of
from harness.data.tokens import Corpus, write_tokens
from harness.engine.cache import StageCache
from harness.engine.executor import LocalExecutor
from harness.engine.resolve import Resolver
from harness.engine.resources import Share
from harness.engine.scheduler import Scheduler, StudyCallback
from harness.engine.splits import with_folds
from harness.methods import Setup
from harness.methods.discriminators import Probed
from harness.methods.registry import methods
from harness.model.encoder import Encoder
from harness.model.hardware import CPU, detect
from harness.model.model import QAModel
from harness.model.template import Template
from harness.model.windows import Ragged, Tokens, Windows
from harness.settings import Train, Windowing
from harness.store.entries import RunEntry
from harness.store.ledger import Ledger
from harness.store.store import Store
from harness.study.load import load_study
from harness.training.trainer import Trainer

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
ROOT = Path(__file__).parents[1]


def toy_config(family, vocabulary=50, dropout=0.1, **more):
    sizes = {"vocab_size": vocabulary, "max_position_embeddings": 130, "initializer_range": 0.2}
    if family == "distilbert":
        shape = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32}
        rates = {"dropout": dropout, "attention_dropout": dropout}
    elif family == "modernbert":
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        shape |= {"intermediate_size": 32, "local_attention": 16, "pad_token_id": 0}
        rates = dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 2)
    else:
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        shape["intermediate_size"] = 32
        rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    return transformers.AutoConfig.for_model(family, **sizes | shape | rates | more)


def toy_model(seed=0, dropout=0.1, hidden=(), family="distilbert", precision="fp32"):
    torch.manual_seed(123)
    encoder = transformers.AutoModel.from_config(toy_config(family, dropout=dropout))
    return QAModel(Encoder(encoder, precision), seed, hidden)


def plain_flash(bounds, longest, qkv, p, reach=None):
    """What `attention.flash` computes, for a CPU."""
    places = torch.arange(len(qkv))
    window = (places[:, None] >= bounds).sum(dim=1)
    allowed = (window[:, None] == window) & ((places[:, None] - places).abs() <= (reach or longest))
    output = scaled_dot_product_attention(*qkv.permute(1, 2, 0, 3), allowed, p, scale=1.0)
    return output.transpose(0, 1)


def ragged(rows):
    return Ragged(np.concatenate(rows).astype(np.int32), np.cumsum([0, *map(len, rows)]))


def toy_windows(questions=48, domains=("a", "b", "c"), types=("who", "when")):
    """Random tokens, in which the first token of a passage gives its domain away, and that of a
    question its type."""
    draws = np.random.default_rng(0)
    domain, kind = np.arange(questions) % len(domains), draws.integers(len(types), size=questions)
    passages = [[10 + d, *draws.integers(20, 50, draws.integers(4, 24))] for d in domain]
    asked = [[5 + k, 5 + k, *draws.integers(20, 50, draws.integers(0, 4))] for k in kind]
    first = np.array([draws.integers(len(passage) - 1) for passage in passages])
    tokens = Tokens(
        template=Template((3,), (4,), (4,), 1),
        questions=ragged(asked),
        passages=ragged(passages),
        passage=np.arange(questions),
        answer=np.stack([first, first + draws.integers(2, size=questions)], axis=1),
        domain=domain,
        domains=domains,
        type=kind,
        types=types,
    )
    return Windows.cut(tokens, Windowing(length=24, stride=4, question_tokens=4))


def toy_method(name, model=None, windows=None, steps=6, probes=False, seed=0, **options):
    cls = methods()[name]
    model = model or toy_model(seed, hidden=(16,) if cls.head == "mlp" else ())
    method = cls(cls.Options(**options), Setup(model, windows or toy_windows(), seed, steps))
    return Probed(method) if probes else method


def trained(method, validate=None, **recipe):
    trainer = Trainer(method, Train(**{"lr": 1e-2, "batch_size": 8} | recipe), validate)
    for _ in trainer.run():
        pass
    return trainer


def same_bits(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_split(path, folder):
    folder.mkdir(exist_ok=True)
    counts = write_questions(from_sources(sources_of(str(path), Path())), folder)
    return Questions.open(folder), counts


def corpus_of(rows, tokenizer_file, folder):
    questions, _ = read_split(write_rows(folder / "rows.jsonl", rows), folder)
    return Corpus(questions, folder, write_tokens(questions, tokenizer_file, folder))


class LocalStudy(StudyCallback):
    """A study's scheduler on the local executor, without the report that `harness.run` writes."""

    def __init__(self, study, folder, stale="ask", weights=False):
        self.store, loaded = Store(folder / "store").create(), load_study(study)
        loaded = with_folds(loaded, cache := StageCache(self.store))
        cache.staleness = staleness(loaded, stale, Ledger(folder))
        resolver = Resolver(loaded, cache, detect(False), weights)
        self.scheduler = Scheduler(loaded, resolver, Ledger(folder), folder / "search.journal")
        cache.staleness.stop_asking()
        self.scheduler.callback, self._events, self._stop_at = self, Counter(), None
        self.executor = LocalExecutor(self.scheduler, Ledger(folder), Share(1, 0))

    def run(self, at_most=None, stop_at=None):
        """Stops after `at_most` runs, or at the nth event of a role if `stop_at` is (role, n)."""
        self.computed, self._at_most, self._stop_at, self._events = 0, at_most, stop_at, Counter()
        if stop_at:
            self.executor.report_seconds = 0
        self.executor.run()
        return self

    def hear(self, run, event):
        self._events[event.role] += 1
        if (event.role, self._events[event.role]) == self._stop_at:
            self.executor.stop()

    def ended(self, run):
        self.computed += not run.entry.reused
        if self.computed == self._at_most:
            self.executor.stop()

    @property
    def runs(self):
        return {e.run: e for e in self.scheduler.entries.values() if isinstance(e, RunEntry)}

    @property
    def trials(self):
        return [e for e in self.scheduler.entries.values() if not isinstance(e, RunEntry)]

    def stored(self, kind):
        return len(list((self.store.local / kind).glob("*/record.json")))

    def digests(self, role):
        return {name: run.stages[role].digest for name, run in self.runs.items()}


def write_study(folder, study, name="study.yaml"):
    (folder / name).write_text(json.dumps(study, default=str))
    return folder / name


def start(*arguments, cwd, env=None, **options):
    """The `harness` command, as a user's shell would start it."""
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=env or os.environ, text=True, **pipes, **options)


def finish(process, expect=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == expect, out + err
    return out, err


def wait_until(condition, process=None, seconds=300):
    """The limit only ends a hang: workers start slowly on a busy machine."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


PLUGIN = '''
from harness.methods import Losses, Method

class Scaled(Method):
    """Docs."""
    name = "scaled"

    def losses(self, batch, layers, step):
        qa = self.qa_losses(batch, layers).mean()
        return Losses(qa * {factor}, qa)  # {comment}
'''


def plugin(folder, factor="1", comment=""):
    (folder / "mine.py").write_text(PLUGIN.format(factor=factor, comment=comment))
    return {"plugins": [str(folder / "mine.py")], "method": "scaled"}


def answers(study, run, role):
    return pl.read_parquet(study.store.path(study.runs[run].stages[role], "answers.parquet"))


def edit(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return write_rows(path, change(rows))


def row(context, answer, question="What is it?", start=None):
    start = context.index(answer) if start is None else start
    answers = [{"text": answer, "answer_start": start}]
    return {"context": context, "question": question, "answers": answers}


class Logits(torch.nn.Module):
    """Stands in for a model, with logits that are a given function of the batch."""

    device = CPU

    def __init__(self, function):
        super().__init__()
        self.forward = function


def save_toy_model(folder, toy_files, family, auto="AutoModel", **more):
    """A random model of the family, beside the toy corpus's tokenizer."""
    words = transformers.AutoConfig.from_pretrained(toy_files / "model").vocab_size
    if family in ("roberta", "longformer"):
        more = {"attention_window": 8, "sep_token_id": 3, "pad_token_id": 0} | more
    torch.manual_seed(0)
    model = getattr(transformers, auto).from_config(toy_config(family, words, **more))
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy_files / "model")
    if family in ("roberta", "longformer"):
        tokenizer.backend_tokenizer.post_processor = RobertaProcessing(("[SEP]", 3), ("[CLS]", 2))
    # As in ALBERT's own, the template has token types that the tokenizer does not return.
    plain = transformers.TokenizersBackend(
        tokenizer_object=tokenizer.backend_tokenizer, pad_token="[PAD]"
    )
    plain.save_pretrained(folder)
    return str(folder)


def stock_answers(folder, file):
    """By id, what stock transformers answers with an exported model, for passages of one window."""
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
    tokenizer, answers = transformers.AutoTokenizer.from_pretrained(folder), {}
    for passage in map(json.loads, file.read_text().splitlines()):
        for question in passage["qas"]:
            inputs = tokenizer(question["question"], passage["context"], return_tensors="pt")
            output = model(**inputs)
            inside = torch.tensor([part == 1 for part in inputs.sequence_ids()])
            allowed = (inside[:, None] & inside).triu().tril(29)
            spans = (output.start_logits.T + output.end_logits).masked_fill(~allowed, -torch.inf)
            first, last = map(inputs.token_to_chars, divmod(spans.argmax().item(), len(inside)))
            answers[question["id"]] = passage["context"][first.start : last.end]
    return answers


def table_answers(results, **place):
    place = {"seed": 0, "stage": "adapted", "split": "ood_test"} | place
    return dict(results.answers.filter(**place)["id", "answer"].rows())
