"""Print tables of a sweep that has run, as Markdown.

python experiments/table.py runs/recovery auc wasserstein
python experiments/table.py runs/table1 frechet --paper

With --paper, each data set is followed by its column of Table 1 in Li et al., "Risk-Sensitive
Diffusion". The paper does not define its distance, so compare the order and not the sizes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from riskdiff.evaluation.reports.comparison import Cell, Comparison, compare
from riskdiff.evaluation.reports.runs import Label, Results, read_runs


def beside_the_paper(table: Comparison, sweep: Results) -> Comparison:
    paper = pd.read_csv(Path(__file__).with_name("paper_table1.csv"), index_col=[0, 1], dtype=str)
    settings = {
        model: (runs[0].option("method"), runs[0].option("sde"))
        for (_, model), runs in sweep.cells.items()
    }
    columns, rows = [], {model: [] for model in table.rows}
    for index, problem in enumerate(table.columns):
        printed = paper.get(problem.name)
        columns += [problem] if printed is None else [problem, Label("paper")]
        for model, cells in table.rows.items():
            rows[model].append(cells[index])
            if printed is not None:
                rows[model].append(Cell(printed.get(settings.get(model), "")))
    return replace(table, columns=columns, rows=rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("metrics", nargs="+")
    parser.add_argument("--paper", action="store_true")
    args = parser.parse_args()
    sweep = Results(read_runs(args.folder)[0])
    if unknown := set(args.metrics) - {name for run in sweep.runs for name in run.metrics}:
        parser.error(f"no run recorded {', '.join(sorted(unknown))}")
    for metric in args.metrics:
        table = compare(sweep, metric)
        print((beside_the_paper(table, sweep) if args.paper else table.upright()).markdown())


if __name__ == "__main__":
    main()
