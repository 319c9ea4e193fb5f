#!/bin/bash
# Runs a program with Windows' CPython under Wine, in the folder that `make test-windows` prepares.
#
#   wine.sh FOLDER create           makes the two drives, and an environment with the wheels
#   wine.sh FOLDER install WHEEL    installs slopguard there
#   wine.sh FOLDER python ARGUMENT...
set -euo pipefail
folder=$(realpath "$1") action=$2
shift 2
here=$(dirname "$(realpath "$0")")
user="José Núñez"
python="C:/users/$user/env/Scripts/python.exe"

# None of this machine's settings get in. This locale gives the code pages 1252 and 437.
# Without these parts, Wine offers no downloads, and no debugger that would wait after a crash.
clean() {
    env -i PATH="$PATH" HOME="$folder/home" USER="$user" LANG=C.UTF-8 WINEPREFIX="$folder/wine" \
        WINEPATH='C:\python' WINEDEBUG=-all \
        WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe,winedbg.exe=" "$@"
}

# Python cannot use a file of Linux's as a standard stream, but it can a pipe.
piped() {
    : | clean wine "$@" 2>&1 | cat
}

pip_install() {
    piped "$python" -m pip install --quiet --disable-pip-version-check --no-index \
        --no-compile "$@"
}

mkdir -p "$folder/home" "$folder/wine" "$folder/d"
# Starting Wine takes seconds, so it stays for ten minutes. This fails if it runs already.
clean wineserver --persistent=600 >/dev/null 2>&1 || :
# Its services would hold the first program's output open.
clean wine cmd /c exit >/dev/null 2>&1 </dev/null

case $action in
create)
    clean wine winecfg -v win10
    ln -sfn "$folder/d" "$folder/wine/dosdevices/d:"
    ln -sfn "$folder/python" "$folder/wine/drive_c/python"
    x86_64-w64-mingw32-gcc -shared "$here/bcryptprimitives.c" \
        -o "$folder/wine/drive_c/windows/system32/bcryptprimitives.dll"
    piped C:/python/python.exe -m venv --clear "C:/users/$user/env"
    cd "$folder/wheels"
    pip_install --no-deps ./*.whl
    ;;
install)
    pip_install --no-deps --force-reinstall "$@"
    ;;
python)
    cd "$folder/d/checkout"
    piped "$python" "$@"
    ;;
esac
