from slopguard.readers import formats


def test_a_suffix_is_added_to_each_item_of_a_loop():
    code = """
EXTRAS = ("web", "db")
setup(
    install_requires=[name + ">=1" for name in ("flask", "click")],
    extras_require={name: open(name + ".txt").readlines() for name in EXTRAS},
)
"""
    reading = formats.read("setup.py", code.encode())
    assert [(each.name, each.specifier) for each in reading.mentions] == [
        ("flask", ">=1"),
        ("click", ">=1"),
    ]
    assert [each.target for each in reading.includes] == ["web.txt", "db.txt"]
