"""A table's dates, free text and ids. Python's datetime judges the dates."""

import calendar
import csv
import io
import json
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from runs import assert_mentions
from user_data import raw_outputs, train_mirror

RNG = np.random.default_rng(0)
TIMES = [datetime(1999, 6, 1) + timedelta(minutes=int(m)) for m in RNG.integers(0, 2_000_000, 80)]
DAYS = [datetime(time.year, time.month, time.day) for time in TIMES]
DATA = {"type": "csv", "train": "t.csv", "target": "y"}


def write(path, **columns) -> None:
    """Adds the target."""
    text = io.StringIO()
    rows = [[*row, "ab"[i % 2]] for i, row in enumerate(zip(*columns.values(), strict=True))]
    csv.writer(text).writerows([[*columns, "y"], *rows])
    path.write_text(text.getvalue())


def spelt(times, form: str) -> list[str]:
    return [time.strftime(form) for time in times]


def calendar_features(time: datetime) -> list[float]:
    year = 2 * np.pi * (time.timetuple().tm_yday - 1) / (365 + calendar.isleap(time.year))
    day = 2 * np.pi * (60 * time.hour + time.minute) / 1440
    trend = time.replace(tzinfo=UTC).timestamp()
    return [trend, np.sin(year), np.cos(year), time.day, np.sin(day), np.cos(day)]


def expected_inputs(times) -> np.ndarray:
    trained = np.array([calendar_features(time) for time in TIMES])
    numbers = (np.array([calendar_features(time) for time in times]) - trained.mean(0)) / trained.std(0)
    return np.hstack([numbers[:, :4], np.eye(7)[[time.weekday() for time in times]], numbers[:, 4:]])


def test_each_spelling_of_a_date_gives_its_trend_and_cycles(ramet, tmp_path):
    write(tmp_path / "t.csv", when=spelt(TIMES, "%d/%m/%Y %H:%M"))
    train_mirror(ramet, DATA | {"dates": "when"})
    timed = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%-d/%-m/%Y %-I:%M %p", "%m-%d-%Y %H:%M"]
    timed += ["%a, %d %b %Y %H:%M:%S GMT", "%A, %B %-d, %Y at %I:%M\u202f%p", "%Y-%m-%d %H:%M:%S+00"]
    dated = [
        "%Y/%-m/%-d",
        "%Y%m%d",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%d%^b%Y",
        "%b %-d %Y",
        "%Y年%-m月%-d日",
        "%m/%d/%y",
    ]
    cells = [cell for form in timed for cell in spelt(TIMES, form)]
    cells += [cell for form in dated for cell in spelt(DAYS, form)]
    others = {"3rd March, 2001": (2001, 3, 3), "5. März 2000": (2000, 3, 5), "2002-07": (2002, 7, 1)}
    others |= {
        "29 de febrero de 2000": (2000, 2, 29),
        "Dec-2001": (2001, 12, 1),
        "1969-12-31": (1969, 12, 31),
    }
    write(tmp_path / "new.csv", when=[*cells, *others, "NaT"])
    times = TIMES * len(timed) + DAYS * len(dated) + [datetime(*date) for date in others.values()]
    inputs = raw_outputs(ramet, "new.csv")
    np.testing.assert_allclose(inputs[:-1], expected_inputs(times), atol=1e-5)
    assert not inputs[-1].any()
    shown = ramet("check", "net.json").stdout
    assert_mentions(shown, "date, DD/MM/YYYY", f"{min(TIMES):%F} to {max(TIMES):%F}", "weekday, time of day")
    assert json.loads((tmp_path / "run/checkpoints/last/state.json").read_text())["format_version"] == 2


def test_times_with_offsets_are_read_as_instants(ramet, tmp_path):
    def in_zone(hours):
        return [t.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=hours))).isoformat() for t in TIMES]

    write(tmp_path / "t.csv", when=in_zone(5.5))
    train_mirror(ramet, DATA | {"dates": "when"})
    write(tmp_path / "new.csv", when=in_zone(-8))
    np.testing.assert_allclose(raw_outputs(ramet, "new.csv"), expected_inputs(TIMES), atol=1e-5)
    write(tmp_path / "new.csv", when=spelt(TIMES, "%F %T"))
    said = ramet("predict", "run", "new.csv", "-o", "o.csv", status=2).stderr
    assert_mentions(said, "line 2", "no offset from UTC, unlike the training data")


def test_what_a_spreadsheet_cut_from_a_date_is_not_made_up_in_silence(ramet, tmp_path):
    write(tmp_path / "t.csv", born=[str(time - timedelta(days=18_000)) for time in TIMES])
    train_mirror(ramet, DATA | {"dates": "born"})
    write(tmp_path / "new.csv", born=["05-Mar-70", "06-Mar-70"])
    assert_mentions(ramet("predict", "run", "new.csv", "-o", "o.npy").stderr, "no time of day but midnight")
    write(tmp_path / "new.csv", born=["05-Mar-70", "05-Mar-51"])
    said = ramet("predict", "run", "new.csv", "-o", "o.npy", status=2).stderr
    assert_mentions(said, "line 3", "would be 2051-03-05", "four digits")


def test_day_and_month_are_never_guessed(ramet, tmp_path):
    early = [day for day in DAYS if day.day <= 12]
    write(tmp_path / "t.csv", when=spelt(early, "%d/%m/%Y"))
    said = ramet("init", "table", "--data", "t.csv", status=2).stderr
    assert_mentions(said, 'column "when"', "data.date_format=DD/MM/YYYY", "MM/DD/YYYY")
    data = ramet.json("init", "table", "--data", "t.csv", "--set", "data.date_format=DD/MM/YYYY")["data"]
    assert (data["dates"], data["date_format"]) == (["when"], "DD/MM/YYYY")

    # Another column shows the order, and the checkpoint keeps it.
    write(tmp_path / "t.csv", when=spelt(early, "%m/%d/%Y"), due=["12/31/2000"] * len(early))
    train_mirror(ramet, DATA | {"dates": ["when", "due"]})

    def predict(form, *arguments, days=early, status=0):
        write(tmp_path / "new.csv", when=spelt(days, form), due=["2000-12-31"] * len(days))
        said = ramet("predict", "run", "new.csv", "-o", "o.npy", *arguments, status=status).stderr
        return said if status else np.load(tmp_path / "o.npy")

    np.testing.assert_array_equal(predict("%m/%d/%Y"), predict("%F"))
    assert_mentions(predict("%d.%m.%Y", status=2), "data.date_format=DD.MM.YYYY")
    assert_mentions(predict("%d/%m/%Y", days=DAYS, status=2), "is not MM/DD/YYYY, as in the training data")
    stated = predict("%d/%m/%Y", "--set", "data.date_format=DD/MM/YYYY", days=DAYS)
    np.testing.assert_array_equal(stated, predict("%F", days=DAYS))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2023-02-28", "2023-02-29"], "is no date"),
        (["13/01/2024", "01/13/2024"], 'another order than "13/01/2024" in line 2'),
        (["2024-01-01", "10:30"], "has no date"),
        (["2024-01-01 10:00", "2024-01-01 13:00 PM"], "is no date"),
        (["01/01/01", "25/06/07"], "DD/MM/YY for 2007-06-25, or YY/MM/DD for 2025-06-07"),
    ],
)
def test_a_doubtful_date_is_refused_with_its_place(ramet, tmp_path, cells, cause):
    write(tmp_path / "t.csv", when=cells)
    model = {"type": "sequential", "layers": [{"type": "linear", "out_features": 2}]}
    config = {"model": model, "data": DATA | {"dates": "when", "header": True}, "train": {"steps": 1}}
    (tmp_path / "net.json").write_text(json.dumps(config))
    assert_mentions(ramet("check", "net.json", status=2).stderr, 'line 3, column "when"', cause)


def test_free_text_gives_the_shares_of_its_words(ramet, tmp_path):
    write(tmp_path / "t.csv", note=["good, GOOD iPhone", "Good über", "iPhone: über good once", "NA"])
    train_mirror(ramet, DATA | {"text": "note"})
    cells = {
        "(Good) iphone\u2019s": ["good", "iPhone"],
        "ÜBER u\u0308ber/good once new": ["über", "über", "good"],
        "": [],
    }
    write(tmp_path / "new.csv", note=cells)
    shares = [
        [Counter(w)[word] / max(len(w), 1) for word in ["good", "iPhone", "über"]] for w in cells.values()
    ]
    np.testing.assert_allclose(raw_outputs(ramet, "new.csv"), np.sqrt(shares), atol=1e-6)


def test_init_tells_dates_and_text_from_ids(ramet, tmp_path):
    count = len(TIMES)
    words = ["late", "parcel", "box", "the", "was", "again", "driver"]
    write(
        tmp_path / "t.csv",
        customer_id=[i % 70 for i in range(count)],
        LIPID=RNG.normal(size=count),
        code=[f"{i:04x}-c{i}-a" for i in range(count)],
        version=[f"1.{1 + i % 3}.10" for i in range(count)],
        day=spelt(DAYS, "%Y%m%d"),
        clock=spelt(TIMES, "%H:%M"),
        spoilt=[*spelt(DAYS[1:], "%F"), "soon"],
        note=[" ".join([*RNG.choice(words, 4), ["fine", "broken"][i % 2]]) for i in range(count)],
    )
    done = ramet("init", "table", "--data", "t.csv")
    data = json.loads(done.stdout)["data"]
    assert (data["dates"], data["text"]) == (["day", "clock"], ["note"])
    assert data["ignore"] == ["customer_id", "code", "spoilt"]
    assert_mentions(done.stderr, '"customer_id" is ignored', '"soon" in line 81')
    (tmp_path / "net.json").write_text(done.stdout)
    assert_mentions(ramet("check", "net.json", "--set=data.word_buckets=4").stdout, "words, in 4 buckets")


def test_init_says_only_what_holds_after_set(ramet, tmp_path):
    rows = "".join(f"{i},{i * 7 % 31 / 4},{i % 5},{'ab'[i % 2]}\n" for i in range(100))
    (tmp_path / "t.csv").write_text("order_id,price,size,kind\n" + rows)
    named = ramet("init", "table", "--data", "t.csv", "--target", "price")
    stated = ramet("init", "table", "--data", "t.csv", "--set", "data.target=price")
    assert (stated.stdout, stated.stderr) == (named.stdout, named.stderr)
    assert "a number to predict" in stated.stderr

    said = ramet("init", "table", "--data", "t.csv", "--set", "data.ignore=size").stderr
    assert_mentions(said, "--set data.ignore", 'lacks its column "order_id"')
    said = ramet("init", "table", "--data", "t.csv", "--set", 'data.ignore=["size", "order_id"]').stderr
    assert "warning" not in said
