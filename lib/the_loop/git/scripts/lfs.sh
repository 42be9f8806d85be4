# Replaces the LFS pointers in an item's checkout with their files, from the toolkit's caches. This runs in the sandbox.
# Arguments: [FOLDER COMMITS SETTINGS]..., with a KEY=VALUE on each line of the settings.
set -eu
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c gc.auto=0 "$@"; }

fill() {
    printf '%s\n' "$2" | while IFS= read -r line; do git config --replace-all "${line%%=*}" "${line#*=}"; done
    # For all the commits, so that the agent gets whole files when it merges one of them.
    git lfs fetch origin $1
    # `git lfs checkout` would also bring back the files that the agent has deleted.
    deleted=$(mktemp)
    git ls-files -z --deleted >"$deleted"
    git lfs checkout
    xargs -0 rm -f -- <"$deleted"
    rm "$deleted"
}

while [ $# -gt 0 ]; do
    if [ -e "$1/.git" ]; then (cd "$1"; fill "$2" "$3"); fi
    shift 3
done
