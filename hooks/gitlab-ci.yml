# Add to .gitlab-ci.yml, and replace YOUR-HOST, YOUR-GROUP and COMMIT. See docs/reference/ci.md.
.slopguard:
  image: python:3.13
  variables:
    GIT_DEPTH: "0" # For the base commit, and for the dates of lines.
  before_script:
    - pip install "git+https://YOUR-HOST/YOUR-GROUP/slopguard@COMMIT"

slopguard:
  extends: .slopguard
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    # The target's tip: a branch from an old commit must not bring back a withdrawn approval.
    - git fetch --no-tags origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - slopguard scan --since FETCH_HEAD --policy-from FETCH_HEAD

# For a pipeline schedule. List the repositories in targets.txt, one a line.
slopguard-watch:
  extends: .slopguard
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: slopguard-watch
  variables:
    SLOPGUARD_HOME: $CI_PROJECT_DIR/.slopguard
  cache:
    key: slopguard-history
    paths: [".slopguard/history.db*"]
    when: always # A pass that finds something fails, and is the one to remember.
  script:
    - slopguard data update || echo "The data could not be updated."
    - slopguard watch targets.txt --format html --output slopguard.html
  artifacts:
    paths: [slopguard.html]
    when: always
