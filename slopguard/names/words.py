"""Words that point to no project in particular, even where one has the word as its name."""

PLAIN = frozenset("python python3 core utils tools client simple easy data test api".split())
