"""MIMIC extraction from 30 million generated chart rows, beside DuckDB's bare scan of the file.

    python benchmarks/extraction.py [--small] [--rows N]

The files have the full release's form: upper-case headers, 15 columns, gzip. As in the
open demo, one chart row in seven is of a listed item, and a third of a stay's rows fall in its
first 48 hours. Each side runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import torch
from hydra.utils import instantiate

from riskdiff.runs.config import compose

ROWS_PER_STAY = 5400  # 331 million rows in 61,532 stays


def generate(folder: Path, rows: int) -> None:
    stays = rows // ROWS_PER_STAY + 1
    tables = {
        "ICUSTAYS": f"""
            SELECT i AS SUBJECT_ID, i AS ICUSTAY_ID, TIMESTAMP '2130-01-01' AS INTIME,
                TIMESTAMP '2130-01-07' AS OUTTIME
            FROM range({stays}) AS stays(i)""",
        "CHARTEVENTS": f"""
            SELECT i AS ROW_ID, i // {ROWS_PER_STAY} AS SUBJECT_ID, SUBJECT_ID AS HADM_ID,
                SUBJECT_ID AS ICUSTAY_ID,
                if(i % 7 = 0, [211, 51, 8368, 52, 618, 646, 807][i // 7 % 7 + 1], 230000 + i % 900)
                    AS ITEMID,
                TIMESTAMP '2130-01-01' + to_minutes(i % {ROWS_PER_STAY} // 49 * 78) AS CHARTTIME,
                CHARTTIME AS STORETIME, 17000 + i % 50 AS CGID, 40 + hash(i) % 55 AS VALUE,
                VALUE AS VALUENUM, 'mmHg' AS VALUEUOM, 0 AS WARNING, (i % 5003 = 0)::INT AS ERROR,
                NULL AS RESULTSTATUS, 'NotStopd' AS STOPPED
            FROM range({rows}) AS chart(i)""",
        "LABEVENTS": f"""
            SELECT i AS SUBJECT_ID, 51265 AS ITEMID, TIMESTAMP '2130-01-02' AS CHARTTIME,
                50 + hash(i) % 400 AS VALUENUM
            FROM range({stays}) AS stays(i)""",
    }
    duckdb.execute("SET enable_progress_bar = false")
    for name, query in tables.items():
        duckdb.execute(f"COPY ({query}) TO ?", [str(folder / f"{name}.csv.gz")])


def scan(folder: Path) -> float:
    with duckdb.connect(config={"threads": torch.get_num_threads()}) as db:
        db.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        db.read_csv(str(folder / "CHARTEVENTS.csv.gz")).count("*").fetchall()
        return time.perf_counter() - start


def extract(folder: Path) -> tuple[float, float]:
    """Return the seconds from files to encoded splits, and the process's peak memory in GB."""
    os.environ["RISKDIFF_CACHE"] = str(folder / "cache")
    data = instantiate(compose(["data=mimic3"]).data, path=str(folder), _convert_="all")
    start = time.perf_counter()
    data.split()
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a million rows, to try the script")
    parser.add_argument("--rows", type=int, default=30_000_000)
    args = parser.parse_args()
    rows, spawn = 1_000_000 if args.small else args.rows, multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        pool.submit(generate, Path(scratch), rows).result()
        bare = pool.submit(scan, Path(scratch)).result()
        seconds, gigabytes = pool.submit(extract, Path(scratch)).result()
    print(f"extraction_ratio: {seconds / bare:.2f} ({seconds:.1f} s, bare scan {bare:.1f} s)")
    print(f"extraction_peak_gb: {gigabytes:.2f} ({rows:,} chart rows; the whole process)")


if __name__ == "__main__":
    main()
