import shlex
import shutil
import subprocess
import sys

import pytest

from slopguard.readers.shell.script import find_commands, find_installs
from tests.properties.fuzzing import SCALE, chance_for

ALPHABET = "ab -=#$`\\\"';&|()<>{}*\n\té"


def random_text(chance):
    return "".join(chance.choices(ALPHABET, k=chance.randrange(6)))


def words_of(text):
    return [[word.text for word in c.words] for c in find_commands(text) if c.words]


def test_undoes_shlex_quoting():
    chance = chance_for(1)
    for _ in range(500 * SCALE):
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
    chance = chance_for(2)
    lines = []
    for _ in range(500 * SCALE):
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
    chance, seen = chance_for(3), 0
    for _ in range(1000 * SCALE):
        text = "".join(chance.choices(pieces, k=chance.randrange(16)))
        text = chance.choice(["", "pip install ", "uvx "]) + text
        for install in find_installs(text, dialect, prose=chance.random() < 0.5):
            for word in install.requirements + install.unknown:
                seen += 1
                assert len(word.offsets) == len(word.text), text
                assert all(0 <= offset < len(text) for offset in word.offsets), text
    assert seen > 250


# Each puts a command where the shell runs it.
AROUND = [
    *("{}", "( {} )", "{{ {}; }}", "true && {}", "false || {}", "{} | cat", "true | {}", "! {}"),
    *("if true; then {}; fi", "if {}; then :; fi", "for i in 1; do {}; done", "x=$( {} )"),
    *("while true; do {}; break; done", "case a in a) {};; esac", "case a in (b|a) {}\nesac"),
    *("fN() {{ {}; }}; fN", "function fN {{ {}; }}\nfN", ': "$( {} )"', "cat <( {} )"),
    *(": ${{u:-$( {} )}}", ": a#b; {}", ": 'a\\'; {}", ": # '\n{}", ": $((1<<2))\n{}"),
    *(": <<'EN'\n'\nEN\n{}", ": <<EN\n$( {} )\nEN\n:", "bash <<'EN'\n{}\nEN\n:"),
    *("[[ a < b ]] && {}", "((1<<2))\n{}", "a=(1 $( {} ))", "[[ -z $( {} ) ]]", ": $'\\''; {}"),
    *("eval {q}", "bash -c {q}", "bash -ec {q} a", "echo {q} | bash", "bash <<< {q}"),
    *(': "${{u:-"a b"}}"; {}', ": $(( $( {} ) + 1 ))", ": ${{#u}} $#; {}", "time {{ {}; }}"),
]
INSTALLS = [
    *("pip install {}", "A=1 pip install -U {}", "p\\ip 'install' \\\n {}", ">&2 pip install {}"),
    *("P=pip; $P install {}", "command pip 2>&1 install {}", "pip install {{{},b}}"),
]


def named_in(script):
    return [word for each in find_installs(script) for word in each.requirements + each.unknown]


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_every_install_that_bash_runs_is_seen(tmp_path):
    chance, scripts = chance_for(4), []
    for number in range(150 * SCALE):
        script = chance.choice(INSTALLS).format(f"name{number}")
        for depth in range(chance.randint(1, 3)):
            around = chance.choice(AROUND).replace("N", str(depth))
            script = around.format(script, q=shlex.quote(script))
        scripts.append(script)
    # No real installer is on this PATH.
    for program in ("bash", "cat"):
        (tmp_path / program).symlink_to(shutil.which(program))
    (tmp_path / "pip").write_text('#!/bin/sh\necho "$@" >&3\n')
    (tmp_path / "pip").chmod(0o755)
    driver = """exec 3>&1
        while IFS= read -rd '' script; do (eval "$script") >/dev/null </dev/null; done"""
    done = subprocess.run(
        [tmp_path / "bash", "-c", driver],
        input="\0".join([*scripts, ""]).encode(),
        env={"PATH": str(tmp_path)},
        capture_output=True,
        timeout=30 * SCALE,
    )
    ran = set(done.stdout.decode().split())
    assert len(ran) > 0.8 * len(scripts)
    missed = [
        script
        for number, script in enumerate(scripts)
        if (name := f"name{number}") in ran
        and not any(name in word.text for word in named_in(script))
    ]
    assert not missed, "\n\n".join(sorted(missed, key=len)[:20])
