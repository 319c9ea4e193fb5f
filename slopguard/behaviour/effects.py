"""Which calls, and which commands, have an effect. The patterns are for `External.name`."""

import re
import sys
from functools import lru_cache

from slopguard.behaviour.values import DECODED, DOWNLOADED, MARKS

_VERBS = "get|post|put|patch|delete|head|options|request|stream|send|fetch|open|ws_connect"
_KINDS = {
    "process": r"""
        subprocess\.(run|call|check_call)
        | os\.(exec[lv]p?e?|spawn[lv]p?e?|fork|forkpty) | pty\.(spawn|fork)
        | (pexpect|ptyprocess|sh|plumbum|invoke|delegator|webbrowser)\.(.*\.)?(run|spawn|open\w*)
        | sh\.[\w.]+ | venv\.create | pydoc\.\w+pager | git\..*\.(clone(_from)?|pull|fetch|push)
        | plumbum\.(local\.)?cmd\.\w+ | pip\.(.*\.)?main | ensurepip\.bootstrap
        | (distutils|setuptools)\..*\bspawn | multiprocessing\..*Process\(\)\.start
        | (?!platform\.).*\.(
            system|[pP]open[234]?|check_output|check_call|get(status)?output|startfile|execvp?e?
            |posix_spawnp?|fork_exec|(create_)?subprocess_(exec|shell)|(run|open)_process
            |CreateProcess\w?|ShellExecute\w*|WinExec)
    """,
    "network": rf"""
        .*\.(urlopen|urlretrieve|create_connection|open_connection|sock_connect|getaddrinfo
            |gethostby(name|name_ex|addr)|sendto|create_datagram_endpoint|connect_tcp
            |open_(ssl_over_)?tcp_stream)
        | logging\.handlers\.(HTTP|SMTP|Socket|Datagram)Handler
        | .*\b(build_opener|OpenerDirector|\w*URLopener)\(\)\.(open|retrieve)
        | .*\bHTTPS?Connection\(\)\.(request|connect|putrequest|getresponse|send)
        | (socket|ssl|paramiko)\..*\(\)\.(connect|connect_ex|listen|accept)
        | ssl\.get_server_certificate | socket\.create_server | asyncio\.start_server
        | .*\.serve_forever | pycurl\..*\.perform | wget\.download | dns\..*(resolve|query|udp|tcp)
        | (.*\.(_?vendor(ed)?|packages)\.)?
          (requests|httpx|httpcore|aiohttp|urllib3|httplib2|niquests|curl_cffi|cloudscraper|tornado)
          (\.(api|requests|sessions|\w*client|adapters|\w*pool\w*))?
          (\.\w*([sS]ession|Client|Manager|Pool|Http|scraper|Adapter|from_url)\(\))?\.({_VERBS})
        | boto3\..*\(\)\.(put|get|upload|download|list|send)_(?!paginator|waiter|available)\w+
        | (ftplib|smtplib|telnetlib|poplib|imaplib)\.(FTP|SMTP|Telnet|POP3|IMAP4)\w*(\(\)\.connect)?
        | xmlrpc\.client\.Server\w*\(\)\..* | websockets?\.(.*\.)?connect
    """,
    "code": r"""
        (builtins|\?)\.(exec|eval|execfile) | .*\.exec_ | (timeit)\.(timeit|repeat|Timer)
        | (cProfile|profile|pdb|bdb)\.(.*\.)?run(ctx|eval)? | code\..*\.(runsource|runcode|push)
        | ctypes\..*\.PyRun_\w+
    """,
    "file of code": r"""
        runpy\.run_path | imp\.load_(source|compiled)
        | .*(spec_from_file_location|FileLoader|zipimporter)\(\).*\.(exec|load)_module
    """,
    # These are common and harmless, unless what they are given was decoded or downloaded.
    "loader": r"""
        types\.(Function|Lambda)Type | (_?pickle|dill|cloudpickle)\.loads? | yaml\.unsafe_load
        | ctypes\.(.*\.)?(\w+DLL|LoadLibrary|memmove|CFUNCTYPE\(\)) | site\.addsitedir
        | sys\.path\.(insert|append)
    """,
    "decoder": r"""
        (base64|quopri|uu)\.\w*decode\w* | binascii\.(a2b_\w+|unhexlify) | marshal\.loads?
        | (gzip|bz2|lzma)\.(open|\w+File)
        | .*\.(b\d\ddecode|decompress|decrypt\w*|fromhex|to_bytes|decryptor)
    """,
    "import": r"""
        .*\.(__import__|import_module) | runpy\.run_module | pkgutil\.resolve_name | pydoc\.locate
        | importlib\.util\.find_spec | sys\.modules\.(get|pop)
    """,
}
_PATTERNS = {kind: re.compile(pattern, re.VERBOSE) for kind, pattern in _KINDS.items()}
_CALLS_BACK = re.compile(
    r"\w*(Thread|Timer|Process)|submit|[a-z_]*map(_\w+)?|apply(_async)?|spawn\w*|run(_\w+)?|start\w*"
    r"|call(_\w+)?|\w*callback|add_job|schedule\w*|do|defer\w*|delayed|finalize|reduce|filter|sorted"
    r"|min|max|iter|sort|add(Handler|Filter)"
)
# The rest of the standard library is taken to call the functions that it is given.
_ONLY_KEEPS = re.compile(
    "abc|argparse|builtins|collections|contextlib|copy|copyreg|ctypes|dataclasses|doctest|enum"
    "|functools|http|inspect|logging|operator|optparse|pickle|pydoc|socketserver|textwrap|types"
    "|typing|unittest|warnings|weakref"
)
# Those of them that call what they were given once they are set going, and the calls that do so.
STARTS_CALLBACKS = re.compile(
    r"(arg|opt)parse\..*\bparse_\w+|unittest\.(.*\.)?(run|debug|main|TestProgram)"
)
# An inherited method that calls the methods of the class that inherits it.
CALLS_METHODS = re.compile(
    r"unittest\..*TestCase\.(run|debug|__call__)|cmd\.Cmd\.(onecmd|cmdloop)"
    r"|html\.parser\.HTMLParser\.feed|ast\.Node\w+\.visit|json\..*JSONEncoder\.(iter)?encode"
)
_EXCEPTION = re.compile(r".*(Error|Exception|Warning|ExceptionGroup|Exit|Iteration|Interrupt)")
_ADDRESS = re.compile(r"\b(?:https?|ftp|wss?)://")
_FETCHES = re.compile(rf"{_VERBS}|download\w*|retrieve|connect|read_\w+|load\w*_url")

_ANY = "".join(MARKS)
_INTERPRETER = re.compile(
    rf"(?:.*[/\\{_ANY}])?(?:python[\w.]*|py|(?:ba|z|da|k)?sh|node|bun|deno|perl|ruby|php|java|pip3?"
    r"|powershell|pwsh|cmd|[wc]script|mshta|msiexec|rundll32|osascript|source|eval|iex|open|\.)"
    r"(?:\.exe)?",
    re.IGNORECASE,
)
_WRAPPER = re.compile(r"sudo|nohup|env|exec|start|setsid|-\w+|\w+=.*")
_DOWNLOADER = re.compile(
    r"\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod)|download(?:string|file)|bitsadmin)\b"
    r"|-urlcache\b",
    re.IGNORECASE,
)
_DECODER = re.compile(
    r"\bbase64 +(?:-d|--decode)|\bxxd +-r|frombase64string"
    r"|(?:powershell|pwsh)\b.{0,200} -e(?:nc\w*|c)? ",
    re.IGNORECASE,
)
_OUTPUT = re.compile(
    r"(?:\s-[a-zA-Z]*[oO]|--output(?:-document)?|-OutFile|>)[\s=]*[\"']?([^\s\"']+)"
)
_PIP_INSTALL = re.compile(r"\bpip3?\b.{0,40}?\binstall\b")
_REQUIRED_ADDRESS = re.compile(r"(?<!-url)(?<!-links)(?<! -[if])[ @][\"']?(?:\w+\+)?https?://")


@lru_cache(4096)
def kind_of(name: str) -> str:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(name)), "")


@lru_cache(4096)
def calls_back(name: str) -> bool:
    top = name.partition(".")[0]
    is_standard = top in sys.stdlib_module_names and not _ONLY_KEEPS.fullmatch(top)
    return is_standard or bool(_CALLS_BACK.fullmatch(name.rpartition(".")[2]))


@lru_cache(4096)
def is_exception(name: str) -> bool:
    return bool(_EXCEPTION.fullmatch(name))


def is_fetch(name: str, receiver: str, argument: str = "") -> bool:
    """Of a call to another project, which can be judged only by its verb and an address."""
    if "://" not in receiver + argument or name.startswith(("?", "<empty>.")):
        return False
    top, word = name.partition(".")[0], name.rpartition(".")[2]
    if top in sys.stdlib_module_names or not _FETCHES.fullmatch(word):
        return False
    return bool(_ADDRESS.match(argument) or (word != "get" and _ADDRESS.search(receiver)))


def origins(command: str, written: dict[str, str]) -> str:
    """The marks of what a command runs. The files that it downloads are added to `written`."""
    install = _PIP_INSTALL.search(command)
    marks = DOWNLOADED if install and _REQUIRED_ADDRESS.search(command, install.end()) else ""
    for pipeline in re.split(r"&&|\|\||[;\n]", command)[:64]:
        piped = ""
        for part in pipeline.split("|")[:16]:
            made = DOWNLOADED if _DOWNLOADER.search(part) else ""
            made += DECODED if _DECODER.search(part) else ""
            words = substitute(part, written).replace('"', " ").replace("'", " ").split()
            program = next((word for word in words if not _WRAPPER.fullmatch(word)), "")
            is_interpreter = _INTERPRETER.fullmatch(program[-100:])
            marks += piped + made + "".join(words) if is_interpreter else program
            piped += made
            if piped:
                fetched = [w.rpartition("/")[2] for w in words if made and _ADDRESS.match(w)]
                named = [name for name in _OUTPUT.findall(part) if not _ADDRESS.match(name)]
                written.update((name, piped) for name in named or fetched if len(name) > 1)
    return "".join(mark for mark in (DOWNLOADED, DECODED) if mark in marks)


def substitute(text: str, written: dict[str, str]) -> str:
    """Puts the marks of each file's content beside its name."""
    for name, content in list(written.items())[-64:]:
        marks = "".join(mark for mark in (DOWNLOADED, DECODED) if mark in content)
        if marks and name in text:
            text = text.replace(name, marks + name, 4)
    return text
