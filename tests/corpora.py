"""Small corpora with planted topics."""

import numpy as np
import pandas as pd
import pyarrow as pa

WORDS = {
    "baseball": "inning bat homer catcher umpire dugout bullpen strikeout".split(),
    "cooking": "oven garlic simmer recipe butter saucepan noodle basil".split(),
    "space": "orbit rocket comet lunar telescope nebula launchpad asteroid".split(),
    "startup": "investor funding founder equity revenue valuation venture runway".split(),
}
TOPICS = list(WORDS)
COMMON = "today great really people week thing the and".split()
SHARED = {"baseball": ["pitch"], "startup": ["pitch"]}


def sentence(random, topic, length=6):
    pool = 3 * (WORDS[topic] + SHARED.get(topic, [])) + 2 * COMMON
    return " ".join(random.choice(pool, length))


def _items(random, groups, size, purity):
    """Each item's group, that group's topic and its own."""
    for group in range(groups):
        main = TOPICS[group % len(TOPICS)]
        for _ in range(random.integers(size // 2, size + 1)):
            yield (
                f"g{group}",
                main,
                main if random.random() < purity else str(random.choice(TOPICS)),
            )


def tweets(groups=120, seed=0, size=10, purity=0.85):
    random = np.random.default_rng(seed)
    rows = [
        {"author": group, "text": sentence(random, own), "topic": main, "own_topic": own}
        for group, main, own in _items(random, groups, size, purity)
    ]
    return pa.Table.from_pylist(rows).append_column("id", [np.arange(len(rows))])


def documents(count=160, seed=0):
    random = np.random.default_rng(seed)
    topics = [TOPICS[number % len(TOPICS)] for number in range(count)]
    texts = [sentence(random, topic, random.integers(15, 40)) for topic in topics]
    return pa.table({"id": [f"d{n}" for n in range(count)], "text": texts, "topic": topics})


def headlines(count, seed=0, words=16, clarity=0.12):
    """Rows that can be learned by heart: most words are rare, and only a few tell the topic."""
    random = np.random.default_rng(seed)
    topics = random.choice(TOPICS, count)
    rare = np.array(
        [a + b + c for a in "bcdfghklmnprstvz" for b in ("an", "eu", "ip") for c in COMMON]
    )
    telling = np.array([random.choice(WORDS[topic], words) for topic in topics])
    mixed = np.where(
        random.random(telling.shape) < clarity, telling, random.choice(rare, telling.shape)
    )
    return pd.DataFrame({"text": list(map(" ".join, mixed)), "topic": topics})


def reviews(count=240, seed=0):
    """Documents of one or two topics, which are their tags. The rating follows from the words."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        tags = sorted(random.choice(TOPICS, random.integers(1, 3), replace=False).tolist())
        is_good = random.random() < 0.5
        verdict = " ".join(2 * ["superb" if is_good else "dreadful"])
        text = " ".join([*(sentence(random, tag, 14) for tag in tags), verdict])
        rating = 1000 + (4.5 if is_good else 1.5) + random.normal() / 10
        rows.append({"id": f"r{number}", "text": text, "tags": tags, "rating": rating})
    return pa.Table.from_pylist(rows)


def pins(groups=120, seed=0, size=10, purity=0.85):
    random = np.random.default_rng(seed)
    centres = dict(zip(TOPICS, 4 * np.eye(len(TOPICS), 12), strict=True))
    rows = [
        {
            "author": group,
            "vector": centres[own] + random.normal(size=12),
            "topic": main,
            "own_topic": own,
        }
        for group, main, own in _items(random, groups, size, purity)
    ]
    return pa.Table.from_pylist(rows).append_column("id", [np.arange(len(rows))])


REVIEWS = reviews, {"text": "text", "id": "id"}
CORPORA = {
    "documents": (documents, {"text": "text", "id": "id"}),
    "tweets": (tweets, {"text": "text", "group": "author", "id": "id"}),
    "pins": (pins, {"vector": "vector", "group": "author", "id": "id"}),
}


def conversations(groups=60, seed=0, size=16, subjects=3):
    """Runs of turns on one topic. Every other one is small talk, which only its place explains."""
    random, rows = np.random.default_rng(seed), []
    for group in range(groups):
        topics = random.permutation(TOPICS)[:subjects].tolist()
        for position in range(size):
            topic = topics[position * subjects // size]
            text = " ".join(random.choice(COMMON, 7)) if position % 2 else sentence(random, topic)
            rows.append(
                {
                    "group": f"g{group}",
                    "position": position,
                    "text": text,
                    "topic": topic,
                    "main": topics[0],
                }
            )
    return pd.DataFrame(rows).rename_axis("id").reset_index()


def with_other_columns(table):
    """Rows of `tweets` with a position, a number, a weight and the parent of their own topic."""
    rows = table.to_pandas()
    rows = rows.assign(at=-rows.id, size=rows.text.str.len(), heft=1 + rows.id % 2)
    return pa.table(rows.assign(letter=rows.own_topic.str[0]))


OTHER_COLUMNS = {  # for those rows
    "ordered": {"group": "author", "item_label": "own_topic", "order": "at", "parent": "letter"}
    | {"text": "text", "id": "id", "features": ["size"], "sample_weight": "heft"},
    "passages": {"text": "text", "id": "id", "label": "own_topic", "split": "sentences"},
}
