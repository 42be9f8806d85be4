# The submodules of an item's checkout, filled from the toolkit's caches. This runs in the sandbox.
# The first argument names the function.
set -eu
export GIT_LFS_SKIP_SMUDGE=1 GIT_LITERAL_PATHSPECS=1
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c protocol.file.allow=always -c gc.auto=0 "$@"; }

# In each submodule, refs/forge/* is a copy of its cache's refs, and so of what its remote has or had.
has_own_commits() { [ -n "$(git "$@" rev-list --max-count=1 --all --not --glob=refs/forge || echo failed)" ]; }

# update [PARENT NAME PATH URL CACHE]...
update() {
    remove_dropped
    while [ $# -gt 0 ]; do
        if [ -e "$1/.git" ]; then (cd "$1"; update_one "$2" "$3" "$4" "$5"); fi
        shift 5
    done
}

update_one() {
    name=$1 path=$2 url=$3 cache=$4
    pin=$(git ls-files --stage -- "$path" | sed -n 's/^160000 \([0-9a-f]*\) 0.*/\1/p')
    [ "$pin" ] && [ "$(git config --file .gitmodules "submodule.$name.path")" = "$path" ] || return 0
    git config "submodule.$name.url" "$url"
    if [ ! -e "$path/.git" ]; then
        # A folder that the agent has deleted or filled with other files is left as it is.
        [ -d "$path" ] && [ -z "$(ls -A "./$path")" ] || return 0
        own=$(git rev-parse --git-path "modules/$name")
        if [ -d "$own/objects" ] && [ ! -f "$own/index" ]; then rm -rf "$own"; fi # its clone was killed
    else
        own=$(git -C "./$path" rev-parse --absolute-git-dir)
    fi
    rm -f "$own"/*.lock
    if [ ! -e "$path/.git" ] || [ ! -f "$own/index" ]; then
        git ls-remote --exit-code "$cache" "refs/pinned/$pin" >/dev/null || return 0
        git -c "url.$cache.insteadOf=$url" submodule --quiet update --init --checkout --force -- "$path"
    fi
    committed=$(for branch in $(git rev-parse --branches); do git ls-tree "$branch" -- "$path"; done)
    cd "./$path"
    git config remote.origin.url "$url"
    git fetch --quiet --no-recurse-submodules "$cache" '+refs/heads/*:refs/remotes/origin/*' '+refs/*:refs/forge/*'
    # It follows the pin, unless the agent has moved it and not committed that, or has edits in the way.
    head=$(git rev-parse HEAD)
    if [ "$head" != "$pin" ] && { git show-ref --quiet "refs/forge/pinned/$head" || echo "$committed" | grep -q "$head"; }; then
        [ "$(git for-each-ref --count=1 --contains HEAD)" ] || git branch "kept/$head"
        git checkout --quiet --detach "$pin" || :
    fi
    remove_dropped
}

# Git leaves the folder of a submodule that a commit removes. Its commits stay in .git/modules.
remove_dropped() {
    git -c core.quotePath=false ls-files --others --exclude-standard | grep '/$' | while IFS= read -r path; do
        if [ -f "$path.git" ] && [ "$(git -C "./$path" for-each-ref --count=1 refs/forge)" ] &&
            [ -z "$(git -C "./$path" status --porcelain --ignore-submodules=none || echo failed)" ] &&
            ! has_own_commits -C "./$path"; then
            rm -rf "./$path"
        fi
    done
}

ignore_untracked() {
    git submodule --quiet foreach --recursive '
        info=$(git rev-parse --git-path info) && mkdir -p "$info" &&
        git -c core.quotePath=false ls-files --others --exclude-standard --directory |
            sed "s/[][*?\\]/\\\\&/g; s,^,/," >>"$info/exclude"'
}

# Prints the submodules, also nested and removed ones, that hold a commit or a stash of their own.
unsaved() {
    find .git/modules -type f -name HEAD | while IFS= read -r head; do
        own=${head%/HEAD}
        if [ -d "$own/objects" ] && has_own_commits --git-dir="$own" --work-tree=.; then echo "$own"; fi
    done
}

"$@"
