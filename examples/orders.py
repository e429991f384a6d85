"""Writes chats.jsonl: 160 made-up orders at a café, each answered with JSON."""

import json
import random
from pathlib import Path

NAMES = ["Ada", "Bo", "Carlos", "Dara", "Emeka", "Fatima", "Goran", "Hana", "Ivo"]
NAMES += ["Jun", "Kofi", "Lena", "Mateo", "Noor", "Olga", "Priya", "Sam", "Tariq"]
DRINKS = ["latte", "espresso", "tea", "mocha", "lemonade", "cappuccino", "cola", "smoothie"]
COUNTS = ["one", "two", "three", "four", "five"]
PHRASES = ["{order} for {name}, please.", "This is {name}. Can I get {order}?", "{name} would like {order}."]

random.seed(0)
with Path("chats.jsonl").open("w") as file:
    for _ in range(160):
        name, drink, size = random.choice(NAMES), random.choice(DRINKS), random.choice(["small", "large"])
        count = random.randint(1, len(COUNTS))
        order = f"{COUNTS[count - 1]} {size} {drink}{'s' if count > 1 else ''}"
        question = random.choice(PHRASES).format(order=order, name=name)
        answer = json.dumps({"name": name, "drink": drink, "size": size, "count": count})
        turns = [("user", question[0].upper() + question[1:]), ("assistant", answer)]
        print(json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]}), file=file)
