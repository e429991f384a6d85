"""Compares what `ramet init table` gives with scikit-learn's untuned gradient boosting, on real tables.

It prints a Markdown table. A quarter of each table is kept for the test, and the error is the log loss for
classes and the RMSE for a number. The tables come from Debian's r-cran-modeldata, which is downloaded.
"""

import argparse
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
from sklearn import ensemble, metrics
from sklearn.model_selection import train_test_split

from programs import BENCH, RAMET, ProgramError, run

ROOT = BENCH.parent
PACKAGE = ROOT / "datasets" / "modeldata"
STORE = Path("usr/lib/R/site-library/modeldata/data")


@dataclass
class Table:
    name: str
    target: str
    prepare: Callable[[Any], Any] = lambda frame: frame


def days_and_weather(frame: Any) -> Any:
    """The other columns are the stations' own ridership two weeks earlier."""
    kept = frame[["date", "temp", "humidity", "wind", "percip", "Cubs_Home", "ridership"]]
    return kept.assign(date=pd.to_datetime(kept["date"], unit="D"))


def log_of_time(frame: Any) -> Any:
    return frame.drop(columns=["package", "status"]).assign(check_time=np.log(frame["check_time"]))


GROUPS = {
    # These played no part in choosing the defaults.
    "test": [
        Table("lending_club", "Class"),
        Table("mlc_churn", "churn"),
        Table("credit_data", "Status"),
        Table("hpc_data", "class"),
        Table("ames", "Sale_Price"),
        Table("Chicago", "ridership", days_and_weather),
    ],
    "development": [
        Table("concrete", "compressive_strength"),
        Table("Sacramento", "price"),
        Table("car_prices", "Price"),
        Table("attrition", "Attrition"),
        Table("cells", "class", lambda frame: frame.drop(columns="case")),
        Table("check_times", "check_time", log_of_time),
    ],
}


def load(name: str, package: Path) -> Any:
    """R keeps a package's data in one file of compressed objects, with an index beside it."""
    with warnings.catch_warnings(action="ignore"):
        offset, length = rdata.read_rds(package / STORE / "Rdata.rdx")["variables"][name]
        with (package / STORE / "Rdata.rdb").open("rb") as file:
            file.seek(int(offset))
            # The object's size and the kind of its compression take five bytes.
            compressed = file.read(int(length))[5:]
        content = lzma.decompress(
            compressed, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 9}]
        )
        return rdata.conversion.convert(rdata.parser.parse_data(content, extension=".rds")).rename(
            columns=str
        )


def boosting_inputs(frame: Any) -> Any:
    """Boosting cannot read a date, so it is given the year, the month and the weekday."""
    columns: dict[str, Any] = {}
    for name, column in frame.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            columns |= {name: column.dt.year, "month": column.dt.month, "weekday": column.dt.weekday}
        else:
            columns[name] = column if column.dtype == "category" else column.astype(float)
    return pd.DataFrame(columns)


def boosting_error(train: Any, test: Any, target: str) -> float:
    has_classes = train[target].dtype == "category"
    kind = ensemble.HistGradientBoostingClassifier if has_classes else ensemble.HistGradientBoostingRegressor
    model = kind(early_stopping=True, random_state=0)
    model.fit(boosting_inputs(train.drop(columns=target)), train[target].to_numpy())
    inputs, truth = boosting_inputs(test.drop(columns=target)), test[target].to_numpy()
    if has_classes:
        return float(metrics.log_loss(truth, model.predict_proba(inputs)))
    return float(metrics.root_mean_squared_error(truth, model.predict(inputs)))


def ramet_error(train: Any, test: Any, target: str, args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        init = [args.ramet, "init", "table", "--data", folder / "train.csv", "--target", target]
        with (folder / "net.json").open("w") as config:
            subprocess.run([*init, *(f"--set={key}" for key in args.set)], stdout=config, check=True)
        options = ["--json", f"--threads={args.threads}"]
        run([args.ramet, "train", folder / "net.json", "--output", folder / "run", *options])
        scores = run([args.ramet, "eval", folder / "run", folder / "test.csv", *options])
    return float(scores["rmse" if "rmse" in scores else "loss"])


def compare(table: Table, args: argparse.Namespace) -> float:
    frame = table.prepare(load(table.name, args.package))
    strata = frame[table.target] if frame[table.target].dtype == "category" else None
    train, test = train_test_split(frame, test_size=0.25, random_state=0, stratify=strata)
    before = os.times().children_user
    ours = ramet_error(train, test, table.target, args)
    seconds = os.times().children_user - before
    theirs = boosting_error(train, test, table.target)
    size = f"{len(train):,} x {train.shape[1] - 1}"
    error = "RMSE" if strata is None else "Log loss"
    cells = [size, error, f"{ours:.5g}", f"{theirs:.5g}", f"{ours / theirs:.2f}", f"{seconds:.0f}"]
    print(f"| `{table.name}` | {' | '.join(cells)} |", flush=True)
    return ours / theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ramet", default=RAMET)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--package", type=Path, default=PACKAGE, help="where r-cran-modeldata is unpacked")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes the config")
    args = parser.parse_args()
    if not (args.package / STORE).exists():
        args.package.mkdir(parents=True, exist_ok=True)
        subprocess.run([ROOT / "scripts/debian-package.sh", "r-cran-modeldata", args.package], check=True)
    for group in args.groups:
        print("| Table | Training rows x features | Error | Ramet | Boosting | Ratio | CPU seconds |")
        print("|---" * 7 + "|")
        mean = statistics.geometric_mean([compare(table, args) for table in GROUPS[group]])
        print(f"| Geometric mean | | | | | {mean:.3f} | |\n")


if __name__ == "__main__":
    try:
        main()
    except (ProgramError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
