name: slopguard
description: Stops invented and squatted Python packages. Annotates the files and writes a job summary.

inputs:
  scan:
    description: Scan the checkout (true or false).
    default: "true"
  guard-installs:
    description: >-
      Guard the installs of the job's later steps (true or false). A last step of
      `slopguard run --summary` fails the job if a step has swallowed a refusal.
    default: "false"
  paths:
    description: Files and folders to scan, one a line.
    default: .
  base:
    description: >-
      Report only what was added since this commit, and take settings, approvals and the baseline
      from it. Empty scans everything, with the checkout's own settings.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  baseline:
    description: A baseline file, if it is not the one that the settings name.
    default: ""
  strict:
    description: Turn warnings into blocks (true or false).
    default: "false"
  sarif:
    description: Also write SARIF, named by the output sarif-file (true or false).
    default: "false"
  update-data:
    description: >-
      Fetch download ranks and malware records first (true or false). A failure only warns.
    default: "true"
  index-url:
    description: The Simple API address to ask.
    default: ""
  python-version:
    description: The Python that runs slopguard. The job's own Python is left as it is.
    default: "3.13"

outputs:
  exit-code:
    description: 0 nothing blocked, 1 blocked, 2 bad usage, 3 something could not be checked.
    value: ${{ steps.scan.outputs.exit-code }}
  sarif-file:
    description: The SARIF file's path, if one was written.
    value: ${{ steps.scan.outputs.sarif-file }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install slopguard
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Without -I, a venv.py or pip.py in the scanned checkout would run.
        folder=$(mktemp -d "$RUNNER_TEMP/slopguard.XXXXXX")

        # On Linux this Python finds its library only where GitHub's own machines keep it, and so
        # not in a container or on another runner. Later steps must not get this variable.
        library=$(dirname "$(dirname "$PYTHON")")/lib
        base() { LD_LIBRARY_PATH=$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$PYTHON" -I "$@"; }
        base -m venv --without-pip "$folder"
        python=$folder/bin/python
        [ -x "$python" ] || python=$folder/Scripts/python.exe

        # Their shims start this Python too. So it becomes a script that sets the variable, and a
        # .pth file takes that back before an installer, with the job's own Python, inherits it.
        if compgen -G "$library/libpython*.so*" >/dev/null; then
          rm "$python"
          {
            echo "#!$BASH -p"
            printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$library"
            printf 'exec -a "$0" %q "$@"\n' "$PYTHON"
          } >"$python"
          chmod +x "$python"
          site=$("$python" -I -c 'import site; print(site.getsitepackages()[0])')
          echo 'import job_libraries' >"$site/job_libraries.pth"
          cat >"$site/job_libraries.py" <<'END'
        import os
        if own := os.environ.pop("LD_LIBRARY_PATH", "").partition(":")[2]:
            os.environ["LD_LIBRARY_PATH"] = own
        END
        fi

        base -m pip --python "$python" --quiet --disable-pip-version-check \
          install --no-compile "$GITHUB_ACTION_PATH"
        echo "python=$python" >>"$GITHUB_OUTPUT"

    - id: scan
      name: Scan
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUT_SCAN: ${{ inputs.scan }}
        INPUT_GUARD_INSTALLS: ${{ inputs.guard-installs }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_UPDATE_DATA: ${{ inputs.update-data }}
        INPUT_INDEX_URL: ${{ inputs.index-url }}
      run: |
        slopguard() { "$PYTHON" -I -X utf8 -m slopguard "$@"; }
        finish() { echo "exit-code=$1" >>"$GITHUB_OUTPUT"; exit "$1"; }

        for switch in "$INPUT_SCAN" "$INPUT_GUARD_INSTALLS" "$INPUT_STRICT" "$INPUT_SARIF" \
          "$INPUT_UPDATE_DATA"; do
          if [ "$switch" != true ] && [ "$switch" != false ]; then
            switches="scan, guard-installs, strict, sarif and update-data"
            echo "::error title=slopguard::$switches must be true or false"
            finish 2
          fi
        done

        arguments=()
        [ -z "$INPUT_INDEX_URL" ] || export SLOPGUARD_INDEX_URL="$INPUT_INDEX_URL"
        [ -z "$INPUT_BASE" ] || arguments+=("--since=$INPUT_BASE" "--policy-from=$INPUT_BASE")
        [ -z "$INPUT_BASELINE" ] || arguments+=("--baseline=$INPUT_BASELINE")
        [ "$INPUT_STRICT" = false ] || arguments+=(--strict)
        arguments+=(--)
        while IFS= read -r path; do
          [ -z "$path" ] || arguments+=("$path")
        done <<<"$INPUT_PATHS"

        # A runner has no later run to gain from a background update, so this one waits for it,
        # though not for long. The base's settings apply, or a change could switch it off.
        export SLOPGUARD_AUTO_UPDATE=0
        within_two_minutes='import subprocess, sys  # macOS has no timeout command.
        try:
            sys.exit(subprocess.run(sys.argv[1:], timeout=120).returncode)
        except subprocess.TimeoutExpired:
            sys.exit("The update took more than two minutes.")'
        update() {
          "$PYTHON" -I -c "$within_two_minutes" \
            "$PYTHON" -I -X utf8 -m slopguard data update ${INPUT_BASE:+"--policy-from=$INPUT_BASE"}
        }
        if [ "$INPUT_UPDATE_DATA" = true ] && ! update; then
          echo "::warning title=slopguard::The data could not be updated; older data is used."
        fi

        if [ "$INPUT_GUARD_INSTALLS" = true ]; then
          (
            [ "$INPUT_STRICT" = false ] || export SLOPGUARD_STRICT=1
            slopguard run --github-job
          ) || finish $?
        fi
        [ "$INPUT_SCAN" = true ] || finish 0

        # Each format is a run, the later ones from the cache. The worst verdict counts.
        verdict=0
        report() {
          local code=0
          slopguard scan "$@" "${arguments[@]}" || code=$?
          case $code in
            0) ;;
            1) verdict=1 ;;
            3) [ "$verdict" = 1 ] || verdict=3 ;;
            *) finish "$code" ;;
          esac
        }
        report --format github
        report --format markdown >>"$GITHUB_STEP_SUMMARY"
        if [ "$INPUT_SARIF" = true ]; then
          sarif=$(mktemp -d "$RUNNER_TEMP/slopguard.XXXXXX")/slopguard.sarif
          report --format sarif --output "$sarif"
          echo "sarif-file=$sarif" >>"$GITHUB_OUTPUT"
        fi
        finish "$verdict"
