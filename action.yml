name: rbisect
description: Answers /rbisect under an issue with the level, pass, release and commit that make its repro fail.
inputs:
  token:
    description: A token that may write to issues.
    default: ${{ github.token }}
  library:
    description: The checkout whose history is searched. Check it out with fetch-depth 0.
    default: ""
  new-issues:
    description: Whether to search a new issue unasked.
    default: "false"
  labels:
    description: Whether to label the issue with the result.
    default: "false"
  budget:
    description: The time that the whole search may take.
    default: 20m
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v7
      with:
        go-version: "1.27"
        cache: false
    - name: Build rbisect
      shell: bash
      run: go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/rbisect-bin/" ./cmd/...
    # This step only warns. rbisect tests the sandbox itself, and needs none here if it builds on a cluster.
    - name: Set up the sandbox
      shell: bash
      run: |
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
        sandbox_works() { bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc true; }
        if ! command -v bwrap && ! { as_root apt-get update -qq && as_root apt-get install -y -qq bubblewrap; }; then
          echo "::warning::bubblewrap could not be installed. Add it to the runner or to the container's image."
        elif ! sandbox_works; then
          # Ubuntu 24.04 forbids the user namespaces that the sandbox is made of.
          as_root sysctl -q -e -w kernel.apparmor_restrict_unprivileged_userns=0 && sandbox_works ||
            echo "::warning::The sandbox does not work. The runner or the container must allow user namespaces."
        fi
    - name: Answer
      shell: bash
      env:
        RBISECT_TRACKER_TOKEN: ${{ inputs.token }}
        RBISECT_TRACKER_URL: ${{ github.server_url }}
        RBISECT_LIBRARY: ${{ inputs.library }}
        RBISECT_NEW_ISSUES: ${{ inputs.new-issues }}
        RBISECT_LABELS: ${{ inputs.labels }}
        RBISECT_BUDGET: ${{ inputs.budget }}
      run: '"$RUNNER_TEMP/rbisect-bin/rbisect" bot --action'
