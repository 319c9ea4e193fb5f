import os
import subprocess

import pytest

from slopguard.agents.precheck import may_matter
from slopguard.readers import formats
from slopguard.readers.shell.script import find_commands, find_installs
from tests.agents.hooking import shell, stock
from tests.readers.shell.test_script import rows, texts

HIDDEN = r"""
    pip${PY} install NAME
    /usr/bin/pip3.$MINOR install NAME
    "pip${{ matrix.python }}" install NAME
    python$PY -m pip install NAME
    retry pip install NAME
    retry -n 3 -- python3 -m pip install NAME
    ./ci/retry.sh 5 uv pip install NAME
    log_and_run pip install NAME
    $RUNNER pip install NAME
    docker exec web pip install NAME
    docker exec -u root web sudo -H pip3 install NAME
    docker run --rm --name pip python pip install NAME
    docker compose run web bash -lc 'cd /app && pip install NAME'
    kubectl exec pod -- uv tool install NAME
    ssh -p 22 me@host.test 'pip install NAME'
    ssh host.test pip install NAME
    vagrant ssh -c 'pip install NAME'
    claude mcp add s -- uvx NAME
    codex mcp add s --env A=1 -- uvx --from NAME server
    gemini mcp add s uvx NAME
    uv run retry pip install NAME
    slopguard pip install NAME
    slopguard python -m pip install NAME
    python -m slopguard uvx NAME
    pip install {-U,NAME}
    {pip,install,NAME}
    for p in {-q,NAME}; do pip install $p; done
    echo NAME > r.txt && pip install -r r.txt
    printf '%s\n' '# tools' NAME >> r.txt; cd a; uv pip install -r ../r.txt
    cat > r.txt <<END⏎NAME  # why⏎END⏎pip install -r ./r.txt
    echo NAME | tee a.txt; echo '-r a.txt' > b.txt; pip install -r b.txt
    rye add --dev NAME
    rye add --features web NAME
    rye tools install NAME
    pixi add --pypi NAME
    pixi add -f test NAME --pypi
"""
MERE_MENTIONS = r"""
    echo pip install NAME
    grep -r pip install NAME
    git commit -m pip install NAME
    git commit -m 'retry pip install NAME'
    log_error pip install NAME
    die "pip install NAME"
    notify-send pip install NAME
    mytool "pip install NAME"
    docker exec web echo pip install NAME
    docker exec web pip show NAME
    ssh host.test "grep 'pip install NAME' log"
    claude -p please pip install NAME
    conda create -n env python pip wheel NAME
    sudo apt-get install -y pipx uvx NAME
    spack install pip wheel NAME
    cp uv uvx NAME
    Then pip install NAME
    hint: pip install NAME
    echo NAME > notes.log; pip install --help
    pixi add NAME
    rye add NAME --git https://git.test/a
    rye add --excluded NAME
"""


def scanned(path, text):
    return [each.name for each in formats.read(path, text.encode()).mentions]


@pytest.mark.parametrize("text", rows(HIDDEN))
def test_a_scan_finds_the_name_once_and_in_its_place(text):
    text = text.replace("NAME", "quillwort")
    (word,) = [word for install in find_installs(text) for word in install.requirements]
    assert word.text == text[word.start : word.end] == "quillwort"
    assert scanned("setup.sh", text) == ["quillwort"]
    assert scanned("README.md", f"```sh\n{text}\n```\n") == ["quillwort"]
    assert may_matter(text)


@pytest.mark.parametrize("text", rows(MERE_MENTIONS))
def test_a_mention_is_no_install(text):
    assert scanned("setup.sh", text.replace("NAME", "quillwort")) == []


def test_the_hook_agrees(index):
    stock(index)
    denied = "slopguard: `reqeusts` does not exist"
    hidden = [text.replace("NAME", "reqeusts") for text in rows(HIDDEN)]
    assert [text for text in hidden if denied not in shell(text).reason] == []
    mentions = [text.replace("NAME", "reqeusts") for text in rows(MERE_MENTIONS)]
    assert [text for text in mentions if shell(text).decision != "neutral"] == []


def test_a_piped_file_is_read_by_a_scan_and_asked_about_by_the_hook(index):
    text = "echo reqeusts | pip install -r /dev/stdin"
    assert scanned("setup.sh", text) == ["reqeusts"]
    assert shell(text).decision == "ask"


def test_a_nonsense_word_marks_a_placeholder_in_documentation_only():
    command = "pip install mkdocs-foo-plugin progress-bar food"
    assert scanned("README.md", f"```sh\n{command}\n```\n") == ["progress-bar", "food"]
    assert scanned("setup.sh", command) == ["mkdocs-foo-plugin", "progress-bar", "food"]


def test_a_sentence_in_a_fence_is_no_wrapper():
    assert find_installs("if the build breaks the pip install step retries", prose=True) == []


@pytest.mark.skipif(os.name == "nt", reason="needs bash")
@pytest.mark.parametrize(
    "word",
    ["{a,b}", "x-{a,b}-{c,d}", "{a,b{c,d}}e", "a{,-b}", "'{a,b}'", '{a,"b,c"}', r"{a\,b}", "{a,b"],
)
def test_braces_expand_as_in_bash(word):
    printed = subprocess.run(
        ["bash", "-c", f"printf '%s\n' {word}"], capture_output=True, text=True
    )
    (command,) = find_commands(f"tool {word}")
    assert sorted(each.text for each in command.words[1:]) == sorted(printed.stdout.split())


def test_too_many_alternatives_are_unknown():
    (install,) = find_installs("pip install " + "{a,b}" * 30)
    assert install.unknown and not install.requirements


def test_a_written_file_gives_its_options_and_versions():
    content = "-i https://a.test\na==1 \\\n  --hash=sha256:0\nb >= 2"
    installs = find_installs(f"cat > r.txt <<'E'\n{content}\nE\npip install -r r.txt")
    assert texts(installs) == ["a==1", "b >= 2"]
    assert texts(installs, "indexes") == ["https://a.test"]


def test_a_file_that_is_written_later_or_elsewhere_is_not_installed():
    assert texts(find_installs("echo a > d/r.txt; pip install -r r.txt; echo b > r.txt")) == []


def test_a_containers_index_counts():
    installs = find_installs("docker run -e PIP_INDEX_URL=https://a.test image pip install x")
    assert texts(installs, "indexes") == ["https://a.test"]
