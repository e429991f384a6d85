"""Writes datasets/dates.jsonl: a small task to fine-tune on, rewriting dates in ISO 8601."""

import json
import random
from datetime import date
from pathlib import Path

days = random.Random(0).sample(range(date(1900, 1, 1).toordinal(), date(2030, 1, 1).toordinal()), 1000)
file = Path("datasets/dates.jsonl")
file.parent.mkdir(exist_ok=True)
with file.open("w") as lines:
    for day in map(date.fromordinal, days):
        print(
            json.dumps({"prompt": f"{day:%B} {day.day}, {day.year} is", "completion": f" {day}"}), file=lines
        )
