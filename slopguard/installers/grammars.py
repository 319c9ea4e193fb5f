"""Each installer's command line, as tables. Hooks load this on every command."""

from slopguard.core.installers import (
    CONSTRAINT_FILES,
    EDITABLES,
    INDEXES,
    REQUIREMENT_FILES,
    REQUIREMENTS,
    SOURCES,
    Grammar,
)

_PIP_GENERAL = """
    --help,-h --debug --isolated --require-virtualenv,--require-venv --python= --verbose,-v
    --version,-V --quiet,-q --log,--log-file,--local-log= --no-input --keyring-provider= --proxy=
    --retries= --timeout,--default-timeout= --exists-action= --trusted-host= --cert= --client-cert=
    --cache-dir= --no-cache-dir --disable-pip-version-check --no-color --no-python-version-warning
    --use-feature= --use-deprecated=
"""
_PIP_RESOLVING = """
    --requirement,-r= --constraint,-c= --no-deps,--no-dependencies
    --src,--source,--source-dir,--source-directory= --ignore-requires-python --no-build-isolation
    --use-pep517 --no-use-pep517 --check-build-dependencies --global-option= --require-hashes
    --progress-bar= --no-clean --pre --no-binary= --only-binary= --prefer-binary
    --index-url,--pypi-url,-i= --extra-index-url= --no-index --find-links,-f=
"""
_PIP_BUILDING = " --editable,-e= --config-settings,-C= "
_PIP_TARGETING = " --platform= --python-version= --implementation= --abi= "
_PIP_OWN = {
    "install": _PIP_BUILDING
    + _PIP_TARGETING
    + """
        --dry-run --target,-t= --user --no-user --root= --prefix= --upgrade,-U --upgrade-strategy=
        --force-reinstall --ignore-installed,-I --break-system-packages --compile --no-compile
        --no-warn-script-location --no-warn-conflicts --root-user-action= --report=
        --install-option=
    """,
    "download": _PIP_TARGETING + "--dest,--destination-dir,--destination-directory,-d=",
    "wheel": _PIP_BUILDING + "--wheel-dir,-w= --no-verify --build-option=",
    "lock": _PIP_BUILDING + "--output,-o=",
}
# Last in every table: see how OptionParser resolves abbreviations.
_PIP_RECENT_GENERAL = " --resume-retries= --no-proxy-env "
_PIP_RECENT = """
    --group= --build-constraint= --requirements-from-script= --only-deps,--only-dependencies
    --no-require-hashes --all-releases= --only-final= --refresh-package= --uploaded-prior-to=
"""

PIP_GENERAL_OPTIONS = _PIP_GENERAL + _PIP_RECENT_GENERAL
PIP_OPTIONS = {
    name: _PIP_GENERAL + _PIP_RESOLVING + own + _PIP_RECENT_GENERAL + _PIP_RECENT
    for name, own in _PIP_OWN.items()
}
"""By subcommand. Unlike the other installers' options, their order matters."""
PIP_INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links")

PIP = Grammar(
    operands=dict.fromkeys(PIP_OPTIONS, REQUIREMENTS),
    values={
        "requirement": REQUIREMENT_FILES,
        "requirements-from-script": REQUIREMENT_FILES,
        "constraint": CONSTRAINT_FILES,
        "build-constraint": CONSTRAINT_FILES,
        "editable": EDITABLES,
        **dict.fromkeys(PIP_INDEX_OPTIONS, INDEXES),
    },
    variables={
        **dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), INDEXES),
        "PIP_REQUIREMENT": REQUIREMENT_FILES,
        "PIP_CONSTRAINT": CONSTRAINT_FILES,
    },
    version_marks=(),
)


_UV_OPTIONS = {
    ",pip install,pip sync,pip compile,add,remove,run,sync,lock,build,expor"
    "t,tree,venv,tool install,tool run,tool upgrade": """
        --allow-insecure-host= --allow-python-downloads --cache-dir= --color= --config-file=
        --directory= --help,-h --isolated --managed-python --no-cache,-n
        --no-color --no-config --no-installer-metadata --no-managed-python
        --no-offline --no-preview --no-progress --no-python-downloads --no-system-certs
        --offline --preview --preview-features= --project= --python-fetch=
        --python-preference= --quiet,-q --show-settings --system-certs --tls-ca-store=
        --variants-target= --verbose,-v
    """,
    "": "--version,-V",
    "pip install,pip sync,pip compile,run,sync,export": "--all-extras --no-all-extras",
    "pip install,pip sync": """
        --break-system-packages --no-break-system-packages --no-strict --prefix= --strict
        --target,-t= --user
    """,
    "pip install,pip sync,pip compile,add,remove,run,sync,lock,build,export"
    ",tree,tool install,tool run,tool upgrade": """
        --build --build-isolation --config-setting,-C= --no-build --no-build-isolation
        --no-require-build-hashes --no-sources --no-sources-package= --require-build-hashes
    """,
    "pip install,pip sync,pip compile,build,tool install,tool run": """
        --build-constraints,-b=
    """,
    "pip install,pip sync,pip compile": "--cert= --no-binary= --only-binary=",
    "pip install,pip sync,sync,lock": "--check --dry-run",
    "pip install,pip sync,add,remove,run,sync,tool install,tool run,tool upgrade": """
        --compile-bytecode --no-compile-bytecode --no-reinstall --reinstall
        --reinstall-package=
    """,
    "pip install,pip sync,pip compile,add,remove,run,sync,lock,build,export"
    ",tree,tool install,tool run": """
        --config-settings-package=
    """,
    "pip install,pip sync,pip compile,add,tool install,tool run": "--constraints,-c=",
    "pip install,pip sync,pip compile,add,remove,run,sync,lock,build,export"
    ",tree,venv,tool install,tool run,tool upgrade": """
        --default-index= --exclude-newer-package= --exclude-newer= --extra-index-url=
        --find-links,-f= --index-strategy= --index-url,-i= --index= --keyring-provider=
        --link-mode= --no-index --python,-p=
    """,
    "pip install,pip compile": "--deps --no-deps",
    "pip install": "--disable-pip-version-check --editable,-e=",
    "pip install,run,sync": "--exact --inexact",
    "pip install,pip compile,tool install": "--excludes=",
    "pip install,pip sync,pip compile,add,run,sync,export": "--extra=",
    "pip install,pip compile,add,remove,run,sync,lock,build,export,tree,too"
    "l install,tool run,tool upgrade": """
        --fork-strategy= --no-build-isolation-package= --pre --prerelease-package=
        --prerelease= --resolution= --upgrade-group=
    """,
    "pip install,pip sync,pip compile,add,remove,run,sync,export,tree": "--group=",
    "pip install,add,run,sync,export": "--no-editable --no-editable-package=",
    "pip install,pip sync,pip compile,add,remove,run,sync,lock,build,export"
    ",venv,tool install,tool run": """
        --no-refresh --refresh --refresh-package=
    """,
    "pip install,pip sync,build": """
        --no-require-hashes --no-verify-hashes --require-hashes --verify-hashes
    """,
    "pip install,pip sync,pip compile,venv": "--no-system --system",
    "pip install,pip compile,add,remove,run,sync,lock,build,export,tree,tool install,tool run": """
        --no-upgrade --upgrade,-U --upgrade-package,-P=
    """,
    "pip install,pip sync,sync": "--output-format=",
    "pip install,pip compile,tool install,tool run": "--overrides=",
    "pip install,pip sync,pip compile,run,sync,tree,tool install,tool run,tool upgrade": """
        --python-platform=
    """,
    "pip install,pip sync,pip compile,tree": "--python-version=",
    "pip install,add": "--requirements,-r=",
    "pip install,pip sync,pip compile,tool install,tool run": "--torch-backend=",
    "pip sync": """
        --allow-empty-requirements --ask --no-allow-empty-requirements --python-executable=
    """,
    "pip sync,pip compile": "--client-cert= --config= --pip-args=",
    "pip compile": """
        --allow-unsafe --annotation-style= --custom-compile-command= --emit-build-options
        --emit-index-annotation --emit-marker-expression --emit-options --emit-trusted-host
        --generate-hashes --max-rounds= --no-allow-unsafe --no-emit-build-options
        --no-emit-index-annotation --no-emit-marker-expression --no-emit-options
        --no-emit-trusted-host --no-generate-hashes --no-reuse-hashes --no-strip-extras
        --no-strip-markers --no-universal --resolver= --reuse-hashes --strip-extras
        --strip-markers
    """,
    "pip compile,export": """
        --annotate --emit-find-links --emit-index-url --header --no-annotate
        --no-emit-find-links --no-emit-index-url --no-emit-package= --no-header
        --output-file,-o=
    """,
    "pip compile,export,tree": "--format=",
    "pip compile,tree": "--universal",
    "add,remove,run,sync": "--active --no-active",
    "add,remove,run,sync,lock,build,export,tree,tool install,tool run,tool upgrade": """
        --binary --no-binary --no-binary-package= --no-build-package=
    """,
    "add": """
        --bounds= --branch= --marker,-m= --no-workspace --raw --rev= --tag= --workspace
    """,
    "add,remove,run,sync,export,tree": "--dev",
    "add,run,sync,export": "--editable",
    "add,remove,run,sync,lock,export,tree": "--frozen --locked --no-frozen --no-locked",
    "add,tool install,tool run": "--lfs",
    "add,sync": """
        --no-install-local --no-install-package= --no-install-project --no-install-workspace
        --only-install-local --only-install-package= --only-install-project
        --only-install-workspace
    """,
    "add,remove,run": "--no-sync",
    "add,remove": "--optional=",
    "add,remove,run,sync,build,export,tree": "--package=",
    "add,remove,sync,lock,export,tree": "--script=",
    "run,sync,export,tree": """
        --all-groups --no-default-groups --no-dev --no-group= --only-dev --only-group=
    """,
    "run,sync,build,export": "--all-packages",
    "run,tool run": "--env-file= --no-env-file --show-resolution",
    "run": "--gui-script --max-recursion-depth= --module,-m --script,-s",
    "run,sync,export": "--no-extra=",
    "run,venv": "--no-project",
    "run,tool install,tool run": "--with,-w= --with-editable= --with-requirements=",
    "sync": "--no-check",
    "lock": "--check-exists",
    "build": """
        --build-logs --clear --create-gitignore --force-pep517 --list --no-build-logs
        --no-create-gitignore --out-dir,-o= --sdist --skip-dependency-check --wheel
    """,
    "export": """
        --batch= --hashes --no-emit-local --no-emit-project --no-emit-workspace --no-hashes
        --only-emit-local --only-emit-package= --only-emit-project --only-emit-workspace
    """,
    "export,tree": "--prune=",
    "tree": "--depth,-d= --invert --no-dedupe --outdated --show-sizes",
    "venv": """
        --allow-existing --clear,-c --no-clear --no-pip --no-relocatable --no-seed
        --no-setuptools --no-wheel --prompt= --relocatable --seed --system-site-packages
    """,
    "venv,tool install": "--force",
    "tool install": "--editable,-e --with-executables-from=",
    "tool install,tool run": "--from=",
    "tool run": "--generate-shell-completion=",
    "tool upgrade": "--all --config-setting-package= --upgrade --upgrade-package=",
}
_UV_UNLISTED = """
    --requirements,--requirement= --constraints,--constraint= --overrides,--override=
    --build-constraints,--build-constraint= --excludes,--exclude= --python-preference=
    --config-setting,--config-settings= --allow-insecure-host,--trusted-host= --python-fetch=
    --preview-features,--preview-feature= --preview --no-preview --pre --native-tls --isolated
    --no-cache,--no-cache-dir --reinstall,--force-reinstall --compile-bytecode,--compile --user
    --disable-pip-version-check --no-upgrade --no-system --raw,--raw-sources --force
    --no-native-tls
"""

UV = Grammar(
    options=_UV_OPTIONS,
    unlisted=_UV_UNLISTED,
    groups=("pip", "tool"),
    operands={
        **dict.fromkeys(("pip install", "add", "tool install", "tool upgrade"), REQUIREMENTS),
        **dict.fromkeys(("pip sync", "pip compile"), REQUIREMENT_FILES),
    },
    values={
        **dict.fromkeys(("with", "from", "with-executables-from"), REQUIREMENTS),
        **dict.fromkeys(("editable", "with-editable"), EDITABLES),
        **dict.fromkeys(("requirements", "with-requirements"), REQUIREMENT_FILES),
        **dict.fromkeys(("constraints", "build-constraints", "overrides"), CONSTRAINT_FILES),
        **dict.fromkeys((*PIP_INDEX_OPTIONS, "index", "default-index"), INDEXES),
    },
    project_variables=("UV_PROJECT", "UV_WORKING_DIR", "UV_PROJECT_ENVIRONMENT"),
    variables={
        "UV_INDEX": INDEXES,
        "UV_DEFAULT_INDEX": INDEXES,
        "UV_INDEX_URL": INDEXES,
        "UV_EXTRA_INDEX_URL": INDEXES,
        "UV_FIND_LINKS": INDEXES,
        "UV_CONSTRAINT": CONSTRAINT_FILES,
    },
)


_POETRY_OPTIONS = {
    "": """
        --ansi --directory,-C= --help,-h --no-ansi --no-cache --no-interaction,-n --no-plugins
        --project,-P= --quiet,-q --verbose,-v --version,-V
    """,
    "add,self add": "--allow-prereleases --editable,-e --source=",
    "add,remove": "--dev,-D --group,-G=",
    "add,install,sync,update,remove,self add": "--dry-run",
    "add,install,sync,self add": "--extras,-E=",
    "add,update,remove": "--lock",
    "add": "--markers= --optional= --platform= --python=",
    "install,sync": """
        --all-extras --all-groups --compile --no-directory --no-root --only-root
    """,
    "install,sync,update": "--only= --with= --without=",
    "install,update": "--sync",
    "lock": "--regenerate",
    "build": """
        --clean --config-settings,-c= --format,-f= --local-version,-l= --output,-o=
    """,
}

POETRY = Grammar(
    options=_POETRY_OPTIONS,
    groups=("self",),
    operands={"add": REQUIREMENTS, "self add": REQUIREMENTS},
    values={"source": SOURCES},
    version_marks=("@", "^", "~", ":", "="),
)


_PDM_OPTIONS = {
    "": """
        --config,-c= --ignore-python,-I --no-cache --non-interactive,-n --pep582= --version,-V
    """,
    ",add,install,sync,update,lock,remove,build,run,self add": """
        --help,-h --quiet,-q --verbose,-v
    """,
    "add,install,sync,update,lock,remove,build": "--config-setting,-C= --no-isolation",
    "add,install,sync,update,lock,remove": "--dev,-d --lockfile,-L=",
    "add,install,sync,remove": "--dry-run",
    "add": "--editable,-e=",
    "add,install,sync,update,remove": "--fail-fast,-x --no-editable --no-self",
    "add,install,update,remove": "--frozen-lockfile,--no-lock",
    "add,install,sync,update,lock,remove,run": "--global,-g",
    "add,remove": "--group,-G=",
    "add,update,remove": "--no-sync",
    "add,install,update,lock,remove": "--override=",
    "add,update": """
        --pre,--prerelease --save-compatible --save-exact --save-minimum
        --save-safe-compatible --save-wildcard --stable --unconstrained,-u --update-all
        --update-eager
    """,
    "add,install,sync,update,lock,remove,build,run": "--project,-p= --skip,-k=",
    "add,update,lock": "--update-reuse --update-reuse-installed",
    "add,install,sync,update,remove,run": "--venv=",
    "install,lock": "--check",
    "install,sync,update,lock": """
        --group,--with,-G= --no-default --prod,--production --without=
    """,
    "install": "--plugins",
    "sync": "--clean --only-keep,--clean-unselected --reinstall,-r",
    "update": "--dry-run,--outdated --top,-t",
    "lock": """
        --append --exclude-newer-override= --exclude-newer= --implementation=
        --no-cross-platform --no-static-urls --platform= --python= --refresh --static-urls
        --strategy,-S=
    """,
    "build": "--dest,-d= --no-clean --no-sdist --no-wheel",
    "run": """
        --env-file= --env= --json,-j --list,-l --recreate --site-packages,-s --working-dir=
    """,
    "self add": "--pip-args=",
}

PDM = Grammar(
    options=_PDM_OPTIONS,
    groups=("self", "plugin"),
    abbreviations=True,
    project_variables=("PDM_PROJECT", "PDM_LOCKFILE"),
    operands={"add": REQUIREMENTS, "self add": REQUIREMENTS},
    values={"editable": EDITABLES, "override": CONSTRAINT_FILES},
)


_PIPX_OPTIONS = {
    ",install,run,inject,runpip,upgrade,upgrade-all,reinstall": "--help,-h",
    "": "--version",
    "install": "--app= --lock= --preinstall= --suffix= --upgrade,-U --upgrade-strategy=",
    "install,run,inject,upgrade,upgrade-all,reinstall": "--backend=",
    "install,run,inject,upgrade,upgrade-all": """
        --cooldown= --editable,-e --index-url,-i= --pip-args= --system-site-packages
    """,
    "install,run,upgrade,reinstall": "--fetch-missing-python --fetch-python= --python=",
    "install,inject,upgrade,upgrade-all": "--force,-f",
    "install,run,inject,runpip,upgrade,upgrade-all,reinstall": """
        --global --quiet,-q --skip-maintenance --verbose,-v
    """,
    "install,inject": "--include-deps --include-resources-from=",
    "install,inject,upgrade,upgrade-all,reinstall": "--output=",
    "run": """
        --no-cache --no-path-check --path --pypackages --python-args= --refresh --spec=
        --with=
    """,
    "inject": "--include-apps --requirement,-r= --with-suffix",
    "upgrade,upgrade-all": "--include-injected",
    "upgrade": "--install",
    "upgrade-all": "--skip=",
    "reinstall": "--assume-no-preinstalls",
}

PIPX = Grammar(
    options=_PIPX_OPTIONS,
    abbreviations=True,
    operands={"install": REQUIREMENTS, "inject": REQUIREMENTS},
    values={
        **dict.fromkeys(("spec", "preinstall", "with"), REQUIREMENTS),
        "requirement": REQUIREMENT_FILES,
        "index-url": INDEXES,
    },
    variables=PIP.variables,
)


_PIPENV_OPTIONS = {
    "": "--bare --envs --man --py --rm --support --venv --version --where",
    ",install": """
        --clear --no-site-packages --pypi-mirror= --python= --quiet,-q --site-packages
        --verbose,-v
    """,
    ",install,run": "--help,-h",
    "install": """
        --all --categories= --config-settings= --deploy --dev,-d --editable,-e=
        --extra-pip-args= --extras= --ignore-pipfile --index,-i= --pre --requirements,-r=
        --resolver= --skip-lock
    """,
    "install,run": "--system",
}

PIPENV = Grammar(
    options=_PIPENV_OPTIONS,
    unlisted="--dev,-d --skip-lock --three --two",
    project_variables=("PIPENV_PIPFILE",),
    operands={"install": REQUIREMENTS},
    values={
        **dict.fromkeys(("index", "extra-index-url", "pypi-mirror"), INDEXES),
        "requirements": REQUIREMENT_FILES,
        "editable": EDITABLES,
    },
)


_RYE_OPTIONS = {
    "": "--env-file= --help,-h --quiet,-q --verbose,-v --version",
    "add": """
        --absolute --branch= --dev,-d --excluded --features= --generate-hashes --git=
        --keyring-provider= --no-sync --optional= --path= --pin= --pre --rev= --sync --tag= --url=
        --with-sources
    """,
    "sync,lock": "--pyproject=",
    "install,tools install": """
        --branch= --extra-requirement= --features= --force,-f --git= --include-dep=
        --keyring-provider= --path= --python,-p= --rev= --tag= --url=
    """,
}

RYE = Grammar(
    options=_RYE_OPTIONS,
    groups=("tools",),
    operands=dict.fromkeys(("add", "install", "tools install"), REQUIREMENTS),
    values={"extra-requirement": REQUIREMENTS},
    not_from_index=("git", "url", "path", "excluded"),
)


_PIXI_OPTIONS = {
    "": "--color= --help,-h --no-progress --quiet,-q --verbose,-v --version,-V",
    "add": """
        --auth-file= --branch= --build --concurrent-downloads= --concurrent-solves= --editable
        --feature,-f= --frozen --git,-g= --host --index= --locked --no-install
        --no-lockfile-update --pinning-strategy= --platform,-p= --pypi --pypi-keyring-provider=
        --rev= --subdir,-s= --tag= --tls-no-verify
    """,
    "add,install,reinstall,update,upgrade,lock": "--manifest-path,-m=",
}

PIXI = Grammar(
    options=_PIXI_OPTIONS,
    operands={"add": REQUIREMENTS},
    values={"index": INDEXES},
    required_option="pypi",
    not_from_index=("git",),
)
