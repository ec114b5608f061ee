"""JSON as awkward as programs really write it, from a seed."""

import json

KEYS = ["a", "b", "name", "Name", "a.b", "", " x ", "0", "007", "é", "=sum", "(row key)", 'q"r', "[x]", "*", "l\nm"]
NUMBERS = ["0", "-0", "7", "-12", "10.10", "1e3", "1E-7", "0.000", "1234567890123456789", "0.1234567890123456789012"]
TEXTS = [
    *("", "plain", " padded ", "007", "10.10", "true", "null", "2031-03-04", "2031-03-04T18:30:00", "1-2", "12E3"),
    *("=1+1", "+4915112345678", "-", "@home", "'quoted'", "a,b;c", 'say "hi"', "back\\slash", "{[,:]}", "a/b"),
    *("one\ntwo", "one\r\ntwo", "one\r\ntwo\nthree\rfour", "\nled", "tab\there", "nul\0", "zero\u200bwidth"),
    *("München", "日本", "😀", "[U+200B]", "[remove]", "no\xa0break", "1234567890123456789"),
]
SPACES = ["", "", " ", "\n  ", "\r\n\t"]


def string(random, text):
    written = json.dumps(text, ensure_ascii=random.random() < 0.5)
    return written.replace("/", "\\/") if random.random() < 0.5 else written


def value(random, depth=0):
    roll = random.random()
    if depth < 3 and roll < 0.15:
        return group(random, depth + 1)
    if depth < 3 and roll < 0.25:
        return joined(random, "[]", [value(random, depth + 1) for _ in range(random.randrange(4))])
    if roll < 0.5:
        return random.choice([*NUMBERS, "true", "false", "null"])
    return string(random, random.choice(TEXTS))


def group(random, depth=0, **fixed):
    pairs = [(key, json.dumps(text)) for key, text in fixed.items()]
    pairs += [(key, value(random, depth)) for key in random.sample(KEYS, random.randrange(0 if depth else 2, 6))]
    members = [f"{string(random, key)}{random.choice(SPACES)}:{random.choice(SPACES)}{raw}" for key, raw in pairs]
    return joined(random, "{}", members)


def joined(random, brackets, members):
    spaced = (random.choice(SPACES) + member + random.choice(SPACES) for member in members)
    return brackets[0] + ",".join(spaced) + brackets[1]
