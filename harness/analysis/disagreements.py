"""The questions that two arms answer differently."""

import polars as pl

from harness.analysis.findings import Findings
from harness.analysis.score_matrix import KEY

_CANDIDATES = 200


def disagreements(findings: Findings, a: str, b: str, each_way: int = 5) -> pl.DataFrame | None:
    """Those with the largest mean difference in F1, where the arms' usual answers show it too.

    `a` and `b` hold each arm's commonest answer, and `a_runs` and `b_runs` how many runs gave it.
    None if an arm has only published runs, which lack their answers.
    """
    pair, results, stage, split = (
        findings.pair(a, b),
        findings.results,
        findings.stage,
        findings.split,
    )
    differences, gap = pair.differences, pl.col("difference")
    ranked = differences.questions.frame.select(
        *KEY, difference=differences.values.mean(axis=0).round(9)
    ).sort(-gap.abs(), *KEY)
    top = pl.concat(ranked.filter(side).head(_CANDIDATES) for side in (gap > 0, gap < 0))
    found, asked = top.lazy(), dict[str, pl.LazyFrame]()
    for side, arm in {"a": a, "b": b}.items():
        runs = [
            run
            for run in findings.scored(arm)
            if run.seed in differences.seeds or stage in run.fixed or not pair.is_paired
            if results.has_answers(run, stage, split)
        ]
        if not runs:
            return None
        asked = asked or {run.arm: results.questions_of(run, split) for run in runs}
        answers = pl.concat(
            results.scan(run, run.stages.as_answered(stage, split), "answers.parquet")
            .select(pl.col(*KEY, "answer").cast(pl.String), "f1")
            .filter(pl.col("id").is_in(top["id"].to_list()))
            for run in runs
        )
        usual = (
            answers.group_by(*KEY, "answer")
            .agg(pl.first("f1"), count=pl.len())
            .with_columns(runs=pl.format("{} of {}", "count", pl.sum("count").over(KEY)))
            .sort("count", "answer", descending=[True, False])
            .unique(KEY, keep="first")
            .rename({"answer": side, "f1": f"{side}_f1", "runs": f"{side}_runs"})
            .drop("count")
        )
        found = found.join(usual, on=KEY, maintain_order="left")
    questions = pl.concat(own.select(*KEY, "question", "answers") for own in asked.values())
    return (
        found.filter((pl.col("a_f1") - pl.col("b_f1")) * gap > 0)
        .filter(pl.int_range(pl.len()).over(gap > 0) < each_way)
        .join(questions, on=KEY, maintain_order="left")
        .collect()
    )
