import pytest

from slopguard.readers.formats import read
from slopguard.readers.shell.installs import parse_argv
from slopguard.readers.shell.script import find_commands, find_installs


def texts(installs, field="requirements"):
    return [word.text for install in installs for word in getattr(install, field)]


def rows(table):
    return [line.strip().replace("⏎", "\n") for line in table.strip().splitlines()]


INSTALL_X = r"""
    pip3.12 install -U x
    /opt/env/bin/pip install --target dir x
    'C:\env\Scripts\PIP.EXE' install x
    python -I -W ignore -X utf8 -m pip install x
    python3 -Impip install x
    py -3.11 -m pip install x
    $PYTHON -m pip install x
    ${PYTHON:-/usr/bin/python3} -m pip install x
    {sys.executable} -m pip install x
    $(PIP) install x
    "$(command -v pip3)" install x
    python -m uv pip install -p 3.12 x
    uv --directory d pip --quiet install --python=3.12 x
    uv add --group dev -m "os_name=='nt'" x
    uv run --with x -m pytest --with y
    uv run pip install x
    uv tool install x
    uv tool install --from x command
    uv pip install --build-isolation x
    uv run --editable --with x tool
    uv tool upgrade x
    uv tool run x y
    uvx -p 3.12 x@latest --from y
    uvx --from x command y
    uvx --with x python
    pipx install --python 3.12 x
    pipx run --spec x command y
    pipx run x --spec y
    pipx inject app x
    pipx runpip app install x
    poetry add -G dev -E extra x@latest
    poetry self add x
    poetry run pip install x
    pdm add -dG test x
    pipenv install --dev x
    conda run -n env python -m pip install x
    p'i'"p" in\stall $'\x78'
    pip \⏎ install \⏎ x # y
    a && b || c; d & e | pip install x
    (pip install x)
    { pip install x; }
    echo "$(pip install x)"
    v=`pip install x`
    diff <(pip install x) y
    if ! pip install x; then exit; fi
    while a; do pip install x; done
    case $a in b) pip install x ;; esac
    f() { pip install x; }
    function f { pip install x; }
    2>&1 pip install >log x &> other < in
    sudo -EHu root env -u A B=1 timeout -k 5 10 nohup nice -n 5 time -p pip install x
    exec command pip install x
    env -S 'pip install x'
    eval "pip install" x
    eval "$(echo pip install x)"
    bash -euo pipefail -lc 'sh -c "pip install x"' y
    su user -c 'pip install x'
    echo 'pip install x' | sudo sh
    printf 'cd a\npip install x\n' | bash -s
    bash <<< 'pip install x'
    bash <<'END'⏎pip install x⏎END
    cat <<END | sh⏎pip install x⏎END
    cat <<END⏎$(pip install x)⏎END
    cat <<-END⏎it's pip install y⏎END⏎pip install x
    echo $((1 << 2))⏎pip install x
    echo x | xargs -n 1 pip install
    echo x | xargs -I {} pip install {}
    find . -exec pip install x \;
    P=y; P=x; pip install "$P"
    C="python -m pip"; $C install x
    A=(⏎-U # c⏎x⏎); pip install "${A[@]}"
    for p in pip echo; do $p install x; done
    pip install x==$VERSION
    pip install x==${{ matrix.version }}
    pip install x >= 1.0
    echo "oops⏎pip install "x"
    echo it's⏎pip install x
    cmd /c pip install x
    pwsh -Command "pip install x"
"""
INNOCENT = r"""
    echo pip install x
    echo "a; pip install x" | tee log
    echo '$(pip install x)' "\$(pip install x)"
    grep -r 'pip install x' .
    git commit -m "Say⏎pip install x⏎in the docs"
    # pip install x
    pip uninstall x
    pip show install
    pip install --help
    uv pip list
    uv run pytest --with x
    uv run echo pip install x
    poetry run tool add x
    pipx runpip app list
    python script.py -m pip install x
    python -c pass -m pip install x
    command -v pip install x
    bash script.sh -c 'pip install x'
    echo 'pip install x' | bash script.sh
    cat > f <<END⏎pip install x⏎END
    cat <<'END'⏎$(pip install x)⏎END
    C="pip install x"
    A=(pip install x)
    npm install x
    Run pip install x
"""
UNKNOWN = r"""
    pip install $P
    pip install "$@"
    pip install x-${SUFFIX}
    pip install ${{ inputs.name }}
    pip install %NAME%
    pip install {name}
    pip install <package name>
    pip install ...
    pip install $(cat a b)
    pip install -r "$FILE"
    pip install -r <(grep a b)
    pip install --future https://host.test/value
    cat list | xargs pip install
    cat list | pip install -r /dev/stdin
    P=x; read P; pip install $P
    P=$(cat a b); pip install $P
    P=x pip install $P
    uvx "$TOOL"
"""


@pytest.mark.parametrize("text", rows(INSTALL_X))
def test_disguised_installs(text):
    installs = find_installs(text)
    assert (texts(installs), texts(installs, "unknown")) == (["x"], [])


@pytest.mark.parametrize("text", rows(INNOCENT))
def test_innocent_look_alikes(text):
    assert find_installs(text) == []


@pytest.mark.parametrize("text", rows(UNKNOWN))
def test_names_that_cannot_be_told(text):
    (install,) = find_installs(text)
    assert (install.requirements, install.requirement_files, len(install.unknown)) == ((), (), 1)


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        ("pip install a>=1.0 b<2 c[d]>1,<3", "requirements", "a>=1.0 b<2 c[d]>1,<3"),
        ("pip install a >= b", "requirements", "a b"),
        ("poetry add a@^1.2 b[x]@~1.2.3", "requirements", "a>=1.2,<2 b[x]>=1.2.3,<1.3"),
        ("poetry add a^0.0.3 b@2.* 'c@>=1'", "requirements", "a>=0.0.3,<0.0.4 b==2.* c>=1"),
        ("uv run --with 'a[x,y]>=1,<2,b' c", "requirements", "a[x,y]>=1,<2 b"),
        ("uv add git+ssh://git@host.test/a", "requirements", "git+ssh://git@host.test/a"),
        ("for p in a b; do pip install $p; done", "requirements", "a b"),
        ("P=a; if c; then P=b; fi; pip install $P", "requirements", "a b"),
        ("P=a; P+=' b'; pip install $P", "requirements", "a b"),
        ("P=a; P+=b; pip install $P", "requirements", "ab"),
        ("P=(a); P+=(b); pip install ${P[@]}", "requirements", "a b"),
        ("pip install -ra --requirement=b -c c", "requirement_files", "a b"),
        ("uv pip sync a b; uv add --requirement c", "requirement_files", "a b c"),
        ("uv pip compile a -o b -c c", "constraint_files", "c"),
        ("pdm add -e a; pip install -e .[b]", "editables", "a .[b]"),
        ("uv add --index n=https://a.test x", "indexes", "https://a.test"),
        ("pipx install --pip-args='-i https://a.test' x", "indexes", "https://a.test"),
        ("export PIP_INDEX_URL=a; pip install x; uv add x", "indexes", "a"),
        ("PIP_INDEX_URL=a sh -c 'pip install x'; pip install y", "indexes", "a"),
        ("poetry add --source own x", "sources", "own"),
    ],
)
def test_fields(text, field, expected):
    assert texts(find_installs(text), field) == expected.split()


@pytest.mark.parametrize(
    ("before", "folder"),
    [
        ("cd a && cd ../b/c;", "b/c"),
        ("(cd a); sh -c 'cd b'; v=$(cd c);", ""),
        ("pushd a; pushd b; popd;", "a"),
        ("cd $D; cd a;", None),
        ("cd $D; cd /a;", "/a"),
        ("cd a; env -C b uv run --directory c", "a/b/c"),
    ],
)
def test_folder(before, folder):
    assert find_installs(f"{before} pip install x")[0].folder == folder


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("powershell", r'& "C:\My Env\python.exe" -m pip install `' + "\r\n x"),
        ("powershell", r"if ($a) { .\env\Scripts\pip install x } <# pip install y #>"),
        ("powershell", "<# never closed\npip install x"),
        ("powershell", '$p = "x"; $out = pip install $p'),
        ("powershell", "iex 'pip install x'"),
        ("cmd", "set P=x\r\nREM pip install y\r\ncall env\\pip.exe install ^\r\n %P%"),
        ("cmd", "@pip install x"),
    ],
)
def test_windows(dialect, text):
    assert texts(find_installs(text, dialect)) == ["x"]


@pytest.mark.parametrize(
    "text",
    [
        "$ pip install real",
        "(venv) me@host:~/a$ pip install real",
        r"PS C:\a> env\Scripts\pip install real",
        "!pip install real",
        "%pip install real",
        "!cd a && !pip install real",
        "!{sys.executable} -m pip install real",
        "pip\xa0install \u201creal\u201d",
        "pip install \u2013-upgrade real",
        "pip install \u2013upgrade real",
        "pip install \\ \n real",
        "pip install real and then restart",
        "pip install real. Next restart",
        "pip install package_name real your-thing",
        "Don't wait\npip install real\nIt's done",
    ],
)
def test_prose(text):
    (found,) = read("a.md", f"```sh\n{text}\n```".encode()).mentions
    at = found.location
    assert found.name == at.text[at.column - 1 :][: at.length] == "real"


def test_a_command_that_will_run_gets_no_allowance_for_prose():
    assert texts(find_installs("pip install the foo")) == ["the", "foo"]


def test_positions_survive_nesting():
    text = """N=first; bash -c "sudo pip install $N \\"second\\" -rthird" """
    (install,) = find_installs(text)
    words = install.requirements + install.requirement_files
    assert [text[word.start : word.end] for word in words] == ["first", "second", "third"]


def test_argument_lists():
    assert parse_argv(["pip", "install", "a b"]).requirements[0].start == len("pip install ")
    assert parse_argv([]) is None


def test_commands_keep_assignments_and_redirections():
    (command,) = find_commands("A=1 sudo B=2 tool 'a b' >> log")
    assert [word.text for word in command.words] == ["tool", "a b"]
    assert {name: value.text for name, value in command.assignments.items()} == {"A": "1", "B": "2"}
    assert [(operator, word.text) for operator, word in command.redirections] == [(">>", "log")]


@pytest.mark.parametrize("opening", ["$(", "eval ", "sudo ", "uv run "])
def test_a_limit_is_reported_and_hides_no_later_line(opening):
    installs = find_installs(opening * 2000 + "a\npip install x")
    assert any(install.too_complex for install in installs)
    assert texts(installs) == ["x"]


def test_a_value_that_keeps_doubling_becomes_unknown():
    (install,) = find_installs("a=x;" + "a=$a$a;" * 100 + "pip install $a")
    assert install.unknown and not install.requirements
