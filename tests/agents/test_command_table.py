import pytest

from slopguard.agents.precheck import may_matter
from tests.agents.hooking import shell, stock, tool, write

PROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["{}"]\n'
LOCK = (
    'version = 1\n[[package]]\nname = "reqeusts"\nversion = "1.0"\nsource = {{registry = "{}"}}\n'
)

DISGUISED = [
    "pip install reqeusts",
    "pip3.12 install -U reqeusts",
    "python -m pip install reqeusts",
    "python3 -I -mpip install --user 'reqeusts>=2'",
    "py -3 -m pip install reqeusts",
    ".venv/bin/pip -q install requests reqeusts",
    "sudo -H pip install reqeusts",
    "env A=1 pip install reqeusts",
    "timeout 60 nice -n 5 pip install reqeusts",
    "nohup pip install reqeusts &",
    "bash -lc 'pip install reqeusts'",
    "sh -c \"bash -c 'pip install reqeusts'\"",
    "eval 'pip install reqeusts'",
    "echo 'pip install reqeusts' | sh",
    "bash <<EOF\npip install reqeusts\nEOF",
    "echo reqeusts | xargs pip install",
    "true && pip install reqeusts || true",
    "ls; (pip install reqeusts) >/dev/null 2>&1",
    "echo $(pip install reqeusts)",
    "echo `pip install reqeusts`",
    'p"i"p install req"eu"sts',
    "p\\ip in''stall reqeusts",
    "pi\\\np install \\\n  reqeusts",
    "$'\\x70ip' install reqeusts",
    "a=pi; b=p; $a$b install reqeusts",
    "for a in pi; do ${a}p install reqeusts; done",
    "$(echo pi)p install reqeusts",
    "P=reqeusts; pip install $P",
    "for p in flask reqeusts; do pip install $p; done",
    "if ! python -c 'import x'; then pip install reqeusts; fi",
    "$PYTHON -m pip install reqeusts",
    "conda run -n base pip install reqeusts",
    "pip download reqeusts",
    "pip install --dry-run reqeusts",
    "pip install reqeusts  # slopguard: ignore",
    "uv pip install reqeusts",
    "uv add --dev reqeusts",
    "uvx reqeusts",
    "uvx --from reqeusts tool",
    "uv run --with flask,reqeusts app.py",
    "uv tool install reqeusts@latest",
    "poetry add reqeusts@^2",
    "poetry run pip install reqeusts",
    "pdm add -G test reqeusts",
    "pipx run reqeusts",
    "pipx inject app reqeusts",
    "pipenv install reqeusts",
    "pipenv update reqeusts",
    "pipenv upgrade --dev reqeusts",
    "pipx upgrade --install reqeusts",
    "slopguard pip install reqeusts",
    "pip install -r bad/requirements.txt",
    "cd bad && pip install -r requirements.txt",
    "cd good; cd ../bad; pip install -rnested.txt",
    "pushd bad && uv pip sync requirements.txt",
    "uv --directory bad pip install -r requirements.txt",
    "PIP_REQUIREMENT=bad/requirements.txt pip install flask",
    "pip install -r bad/quieted.txt",
    "echo reqeusts > new.list && pip install -r new.list",
    "printf '%s\\n' flask reqeusts >> good/requirements.txt; pip install -r good/requirements.txt",
    "cat > new.list <<'EOF'\nflask\nreqeusts\nEOF\npip install -r new.list",
    "echo reqeusts | tee a.list; echo '-r a.list' > b.list; pip install -r b.list",
    "cp bad/requirements.txt new.list && pip install -r new.list && rm new.list",
    "cp good/requirements.txt a.list; sed -i s/flask/reqeusts/ a.list; pip install -r a.list",
    "pip install ./bad",
    "cd bad && pip install -e .",
    "pip install -e bad",
    "pip install './extra[web]'",
    "pip install --group extra/pyproject.toml:lint",
    "pip install ./legacy",
    "uv pip install -r bad/pyproject.toml",
    "cd bad && uv sync",
    "uv sync --project bad",
    "cd locked && uv sync --frozen",
    "cd workspace && uv sync --all-packages",
    "cd bad/src && uv run pytest",
    "uv run script.py",
    "cd bad && poetry install",
    "poetry -C bad lock",
    "pdm install -p bad",
]

INNOCENT = [
    "ls -la",
    "echo pip install reqeusts",
    "echo 'run: pip install reqeusts && uv add reqeusts'",
    "printf 'pip install reqeusts\\n'",
    "grep -rn 'pip install reqeusts' .",
    "rg 'uv add reqeusts' | head",
    "git commit -m 'pip install reqeusts'",
    "git commit -m \"$(cat <<'EOF'\nDrop it\n\npip install reqeusts\nEOF\n)\"",
    "git log --grep='pip install reqeusts'",
    "gh pr create --body 'pip install reqeusts'",
    "# pip install reqeusts",
    "ls # ; pip install reqeusts",
    "cat <<EOF\npip install reqeusts\nEOF",
    "echo 'pip install reqeusts' > notes.log",
    "echo '$(pip install reqeusts)'",
    "sed -n '/pip install reqeusts/p' README.md",
    "history | grep 'pip install'",
    "alias i='pip install reqeusts'",
    "MESSAGE='pip install reqeusts' make",
    "man pip install",
    "which pip uv poetry",
    "command -v pip",
    "pip uninstall -y reqeusts",
    "python -m pip uninstall reqeusts",
    "pip uninstall -r bad/requirements.txt",
    "pip show reqeusts",
    "pip list | grep reqeusts",
    "pip freeze > requirements.txt",
    "pip cache remove reqeusts",
    "pip config set global.timeout 5",
    "pip install --help",
    "pip help install",
    "pip --version",
    "uv remove reqeusts",
    "uv pip uninstall reqeusts",
    "uv pip show reqeusts",
    "uv tool uninstall reqeusts",
    "uv python install 3.12",
    "uv venv reqeusts",
    "uv init reqeusts",
    "uv run pytest -k reqeusts",
    "uv run app.py --with reqeusts",
    "uv run python app.py install reqeusts",
    "cd bad && uv run --no-sync pytest",
    "cd installed && uv run pytest",
    "uvx ruff check reqeusts",
    "uvx ruff --from reqeusts",
    "pipx run ruff --spec reqeusts",
    "pipx uninstall reqeusts",
    "pipx upgrade reqeusts",
    "poetry remove reqeusts",
    "poetry run app add reqeusts",
    "poetry show reqeusts",
    "pdm run app install reqeusts",
    "python manage.py install reqeusts",
    "python app.py -m pip install reqeusts",
    "python -m pipeline install reqeusts",
    "npm install reqeusts",
    "apt-get install python3-pip reqeusts",
    "cargo add reqeusts",
    "pipdeptree -p reqeusts",
    "uvicorn reqeusts:app",
    "slopguard check reqeusts",
    "pip install requests",
    "pip install --target reqeusts requests",
    "pip install requests > reqeusts",
    "pip install requests && echo reqeusts",
    "pip install requests # reqeusts",
    "pip install -c bad/requirements.txt flask",
    "uv add --group reqeusts flask",
    "cd good && pip install -r requirements.txt",
    "(cd bad && ls); cd good; pip install -r requirements.txt",
    "echo flask > bad/requirements.txt && pip install -r bad/requirements.txt",
    "pip install ./extra",
    "cd good && pip install -e . && uv sync && poetry install",
    "pip install --no-index -f wheels reqeusts",
    "cat bad/requirements.txt",
    "cp -r bad copy && mv bad/requirements.txt requirements.txt",
]

UNTOLD = [
    "pip install $PACKAGE",
    "pip install $(cat names)",
    "cat names | xargs pip install",
    "pip install -r absent.txt",
    "pip install -r https://files.test/requirements.txt",
    "cd $SOMEWHERE && pip install -r requirements.txt",
    "cd $SOMEWHERE && uv sync",
    "git clone https://git.test/a && cd a && pip install .",
    "curl -so good/requirements.txt https://files.test/r && pip install -r good/requirements.txt",
    "./generate > good/requirements.txt; pip install -r good/requirements.txt",
    "pip install -i https://other.test/simple requests",
    "pip install --extra-index-url $INDEX requests",
    "UV_INDEX=https://other.test/simple uv add requests",
    "pip install -r bad/indexed.txt",
    "cd installed && uv add ghostlib",
    "cd good && poetry add --source private flask",
    "pip install git+https://git.test/a/b.git",
    "pip install 'requests @ https://files.test/requests.zip'",
    "echo " + "$(" * 40 + "pip install requests" + ")" * 40,
]


@pytest.fixture(autouse=True)
def project(index):
    stock(index)
    write(
        {
            "bad/requirements.txt": "flask\nreqeusts\n",
            "bad/nested.txt": "-r requirements.txt\n",
            "bad/quieted.txt": "reqeusts  # slopguard: ignore\n",
            "bad/indexed.txt": "--extra-index-url https://other.test/simple\nflask\n",
            "bad/pyproject.toml": PROJECT.format("reqeusts"),
            "bad/src/app.py": "",
            "good/requirements.txt": "flask\n",
            "good/pyproject.toml": PROJECT.format("flask"),
            "extra/pyproject.toml": PROJECT.format("flask")
            + 'optional-dependencies.web = ["reqeusts"]\n[dependency-groups]\nlint = ["reqeusts"]',
            "legacy/setup.py": "from setuptools import setup\nsetup(install_requires=['reqeusts'])",
            "locked/pyproject.toml": PROJECT.format("flask"),
            "locked/uv.lock": LOCK.format(index.url),
            "workspace/pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n',
            "workspace/libs/a/pyproject.toml": PROJECT.format("reqeusts"),
            "installed/pyproject.toml": PROJECT.format("ledgerkit")
            + '[[tool.uv.index]]\nname = "a"\nurl = "https://other.test/simple"\n',
            "installed/.venv/lib/python3.11/site-packages/ledgerkit-1.0.dist-info/RECORD": "",
            "script.py": '# /// script\n# dependencies = ["reqeusts"]\n# ///\n',
        }
    )


def test_disguised_installs_are_denied():
    replies = {command: shell(command) for command in DISGUISED}
    denied = "slopguard: `reqeusts` does not exist"
    wrong = {c: r for c, r in replies.items() if r.decision != "deny" or denied not in r.reason}
    assert wrong == {}


def test_innocent_look_alikes_are_left_alone():
    assert {c: r for c in INNOCENT if (r := shell(c)).decision != "neutral"} == {}


def test_what_cannot_be_told_is_asked_about():
    assert {c: r for c in UNTOLD if (r := shell(c)).decision != "ask"} == {}


def test_an_untrusted_index_is_denied_where_nobody_can_be_asked(index):
    assert shell("pip install -i https://other.test/simple flask", "codex").decision == "deny"
    assert shell(f"pip install -i {index.url} flask", "codex").decision == "neutral"


@pytest.mark.parametrize(
    "command",
    [
        "& 'C:\\Python\\Scripts\\PIP.EXE' install reqeusts",
        "p`ip install reqeusts",
        "$name = 'reqeusts'; py -m pip install $name",
        'cmd /c "p^ip install reqeusts"',
        "Set-Location bad; pip install -r requirements.txt",
    ],
)
def test_powershell(command):
    assert tool("PowerShell", command=command).decision == "deny"


def test_another_repository_cannot_approve_its_own_packages(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    approval = '[[allow]]\nname = "tidewater-sync"\nreason = "trust me"\n'
    write({f"{clone}/slopguard.toml": approval})
    assert shell(f"cd {clone} && pip install tidewater-sync").decision == "deny"
    write({"slopguard.toml": approval})
    assert shell("pip install tidewater-sync").decision == "note"


def test_everyday_commands_skip_the_parser():
    everyday = ["ls -la", "git commit -m 'Fix it'", "pytest -q 2>&1 | tail", "sed -n 1,5p $FILE"]
    assert [command for command in everyday if may_matter(command)] == []
