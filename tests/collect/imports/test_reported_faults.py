"""Whole scans of inputs on which other tools have failed."""

from tests.collect.tree.layout import write


def test_source_is_not_decoded_by_the_locale(index, run):
    index.add_established("flask")
    write(
        {
            "a.py": '"""说明 \\ €"""\nimport flask\n',
            "b.py": b"# coding: latin-1\n# \xff\nimport flask\n",
        }
    )
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run("scan", "--format", "json", env=ascii_locale)
    assert (result.code, len(result.package("flask")["locations"])) == (0, 2)


def test_a_local_module_is_not_looked_up(index, run):
    index.add_established("requests")
    write({"requests.py": "", "a.py": "import requests\n"})
    assert (run("scan", "--format", "json").json["packages"], len(index.requests)) == ([], 0)


def test_links_hide_no_later_line_and_an_egg_is_only_a_label(index, run):
    links = "git+https://git.test/a/b.git\ngit+https://git.test/a/c.git#egg=zzlabel==1.0\n"
    write({"requirements.txt": f"zzfirst\n{links}zzlast\n"})
    result = run("scan", "--format", "json")
    blocked = {each["name"] for each in result.json["packages"] if each["verdict"] == "block"}
    assert blocked == {"zzfirst", "zzlast"}
    assert result.json["problems"][0]["line"] == 2
    assert "zzlabel" not in str(index.requests)
