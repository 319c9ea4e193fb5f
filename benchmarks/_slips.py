"""Made-up squats of each kind, to check the rules on names that they were not tuned on."""

import string

ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
BESIDE = {
    key: row[max(at - 1, 0) : at + 2].replace(key, "") for row in ROWS for at, key in enumerate(row)
}
GLYPHS = (("o", "0"), ("l", "1"), ("i", "l"), ("l", "i"), ("e", "3"), ("m", "rn"), ("s", "5"))


def _at_a_letter(edit):
    def slip(name, random):
        at = random.choice([at for at, letter in enumerate(name) if letter.isalpha()])
        return name[:at] + edit(name[at], name[at + 1 :], random)

    return slip


def _glyph(name, random):
    pairs = [pair for pair in GLYPHS if pair[0] in name]
    return name.replace(*random.choice(pairs), 1) if pairs else name


def _twice(name, random):
    for _ in range(2):
        name = random.choice(list(KEYSTROKES.values()))(name, random)
    return name


KEYSTROKES = {
    "omitted": _at_a_letter(lambda key, rest, random: rest),
    "doubled": _at_a_letter(lambda key, rest, random: key * 2 + rest),
    "swapped": _at_a_letter(lambda key, rest, random: rest[:1] + key + rest[1:]),
    "neighbouring key": _at_a_letter(lambda key, rest, random: random.choice(BESIDE[key]) + rest),
    "added": _at_a_letter(
        lambda key, rest, random: key + random.choice(string.ascii_lowercase) + rest
    ),
    "changed": _at_a_letter(lambda key, rest, random: random.choice(string.ascii_lowercase) + rest),
}
KINDS = KEYSTROKES | {
    "two slips": _twice,
    "homoglyph": _glyph,
    "separators": lambda name, random: name.replace("-", ""),
    "reordered": lambda name, random: "-".join(reversed(name.split("-"))),
    "plural": lambda name, random: name[:-1] if name.endswith("s") else f"{name}s",
    "python affix": lambda name, random: random.choice(("py{}", "python-{}", "{}-py")).format(name),
    "version affix": lambda name, random: name + random.choice(("2", "3", "-v2")),
}
