import random
import shlex
import shutil
import subprocess
import sys

import pytest

from slopguard.commands.script import find_commands, find_installs

ALPHABET = "ab -=#$`\\\"';&|()<>{}*\n\té"


def random_text(chance):
    return "".join(chance.choices(ALPHABET, k=chance.randrange(6)))


def words_of(text):
    return [[word.text for word in c.words] for c in find_commands(text) if c.words]


def test_undoes_shlex_quoting():
    chance = random.Random(1)
    for _ in range(500):
        words = ["tool", *(random_text(chance) for _ in range(4))]
        assert words_of(shlex.join(words)) == [words]


def random_piece(chance):
    text = random_text(chance)
    escaped = "".join("\\" + char if char in '$`"\\' else char for char in text)
    return chance.choice(
        [
            shlex.quote(text),
            f'"{escaped}"',
            "".join("\\" + char for char in text) + "c",
            "$'" + "".join(f"\\x{ord(char):02x}" for char in text if char.isascii()) + "'",
            "${V}",
            '"$V"',
        ]
    )


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_splits_words_as_bash_does():
    chance = random.Random(2)
    lines = []
    for _ in range(500):
        words = ["".join(random_piece(chance) for _ in range(chance.randint(1, 3))) for _ in "abc"]
        value = chance.choice(["", "v", "v w", " v ", " "])
        lines.append(f"V='{value}'; show start {' '.join(words)}")
    script = "show() { printf '%s\\0' show \"$@\"; printf '\\1'; }\n" + "\n".join(lines)
    shown = subprocess.run(["bash"], input=script.encode(), capture_output=True, check=True).stdout
    for line, record in zip(lines, shown.decode().split("\1")[:-1], strict=True):
        assert words_of(line) == [record.split("\0")[:-1]], line


@pytest.mark.parametrize("dialect", ["posix", "powershell", "cmd"])
def test_any_text_gives_positions_inside_it(dialect):
    pieces = [*ALPHABET, *"%^!@,[]\r", "$(", "$'", "<<", "<#", "#>", "A=", "A+=", "$A", "\nA\n"]
    phrases = """pip install,uvx,uv run --with,poetry add,pipx runpip,sh -c,eval,env -S,sudo -u,cd,
        xargs -I,echo,printf,for A in,function,export,cmd /c,find -exec,python -m,-r,--,popd,="""
    pieces += [f" {phrase.strip()} " for phrase in phrases.split(",")]
    chance, seen = random.Random(3), 0
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(16)))
        text = chance.choice(["", "pip install ", "uvx "]) + text
        for install in find_installs(text, dialect, prose=chance.random() < 0.5):
            for word in install.requirements + install.unknown:
                seen += 1
                assert len(word.offsets) == len(word.text), text
                assert all(0 <= offset < len(text) for offset in word.offsets), text
    assert seen > 500
