# All the git that runs in an item's checkout. The agent has had its hands on that, so this runs in the sandbox.
# The first argument names the function; what it prints is the answer.
set -eu
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c commit.gpgSign=false -c gc.auto=0 "$@"; }
contains() { git merge-base --is-ancestor "$2" "$1" 2>/dev/null; }
is_clean() {
    # We exclude the names of Claude Code's empty placeholders. With content, such a file is work like any other.
    for name in $EXCLUDED; do
        if [ -s "$name" ] && [ "$(git ls-files --others --exclude-per-directory=.gitignore -- "$name")" ]; then
            git add --force -- "$name" || return
        fi
    done
    [ -z "$(git status --porcelain --untracked-files=all --ignore-submodules=none || echo failed)" ]
}
# `git status` passes over a file that is marked skip-worktree or assume-unchanged.
is_surely_clean() { is_clean && ! git ls-files -v | grep -q '^[^H]'; }

# Commit what the agent left. Fails if it left a conflict unresolved, which must never be committed.
tidy() {
    rm -f .git/*.lock
    if [ -d .git/rebase-merge ] || [ -d .git/rebase-apply ]; then return 1; fi
    if [ -n "$(git ls-files --unmerged)" ]; then return 1; fi
    if [ -f .git/MERGE_HEAD ]; then
        if git diff HEAD --check | grep -q 'leftover conflict marker'; then return 1; fi
    elif is_clean; then
        return 0
    fi
    git add --all || exit
    if [ -f .git/MERGE_HEAD ] || ! git diff --cached --quiet; then
        git commit --quiet --no-verify --message "$1" || exit
    fi
}

# begin BRANCH COMMIT
begin() {
    first=$(git symbolic-ref HEAD)
    git update-ref -d "$first"
    git update-ref --no-deref -d refs/remotes/origin/HEAD
    git symbolic-ref HEAD "refs/heads/$1"
    git reset --quiet --hard "$2"
}

# sync CACHE BASE PUBLISHED LAST_SEEN START_OVER MESSAGE; the three in the middle may be empty.
sync() {
    cache=$1 base=$2 published=$3 last_seen=$4 start_over=$5
    rm -f .git/*.lock
    find .git/refs -name '*.lock' -delete
    git fetch --quiet --prune --no-tags --no-recurse-submodules "$cache" '+refs/heads/*:refs/remotes/origin/*' \
        "+$base:refs/remotes/forge/base" ${published:+"+$published:refs/remotes/forge/branch"}
    tip=${published:-$base}
    if [ "$published$start_over" ] && contains HEAD "$last_seen" && ! contains "$tip" "$last_seen"; then
        # A person has rewritten the branch. What they dropped stays dropped; only unpushed commits are moved.
        tidy "$6" || { echo branch; return; }
        git rebase --quiet --onto "$tip" "$last_seen" >&2 || { git rebase --abort || :; echo branch; return; }
    elif ! contains HEAD "$tip"; then
        if is_surely_clean && contains "$tip" HEAD; then
            git reset --quiet --hard "$tip"
        elif [ "$published" ]; then
            tidy "$6" || { echo branch; return; }
            git merge --quiet --no-edit --no-verify forge/branch >&2 || { git merge --abort || :; echo branch; return; }
        fi
    fi
    if ! contains HEAD "$base"; then
        git merge-tree --write-tree HEAD "$base" >/dev/null 2>&1 || [ $? -ne 1 ] || echo base
    fi
}

# collect BUNDLE MESSAGE KNOWN...
collect() {
    bundle=$1
    tidy "$2" || { echo unresolved; return; }
    shift 2
    git rev-parse --verify HEAD
    if [ -n "$(git rev-list --max-count=1 --ignore-missing HEAD --not "$@")" ]; then
        git bundle create --quiet "$bundle" --ignore-missing HEAD --not "$@"
    fi
}

# write PATH, with the text on stdin
write() {
    mkdir -p "./${1%/*}"
    rm -rf "./$1"
    cat >"./$1"
    git add --force -- "$1"
    git diff --cached --quiet -- "$1" || git commit --quiet --no-verify --message 'Update the execution log' -- "$1"
}

head_if_clean() { if is_surely_clean; then git rev-parse HEAD; fi; }
restore() { git reset --quiet --hard "$1" && git clean --quiet --force -d; }

ignore_untracked() {
    git -c core.quotePath=false ls-files --others --exclude-standard --directory |
        sed 's/[][*?\\]/\\&/g; s,^,/,' >>.git/info/exclude
}

# Prints "saved" only if deleting the checkout loses nothing. Stdin lists, as ^SHA, what the forge has or had.
is_saved() {
    is_surely_clean || return 0
    unpushed=$(git rev-list --max-count=1 --ignore-missing --exclude='refs/remotes/*' --all --stdin)
    trees=$(git worktree list --porcelain | grep -c '^worktree ')
    # The commits of a submodule, or of a repository made inside this one, are not ours to judge.
    nested=$(git -c core.quotePath=false ls-files --stage | grep '^160000' | cut -f2 | while read -r path; do
        if [ -e "$path/.git" ] || [ ! -d "$path" ]; then echo y; fi
    done)
    if [ -z "$unpushed$nested" ] && [ "$trees" = 1 ] && [ ! -d .git/modules ]; then echo saved; fi
}

"$@"
