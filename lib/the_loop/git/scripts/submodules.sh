# The submodules of an item's checkout, filled from the toolkit's caches. This runs in the sandbox.
# The first argument names the function.
set -eu
export GIT_LFS_SKIP_SMUDGE=1 GIT_LITERAL_PATHSPECS=1
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c protocol.file.allow=always -c gc.auto=0 "$@"; }

# In each submodule, refs/forge/* is a copy of its cache's refs, and so of what its remote has or had.
has_own_commits() { [ -n "$(git "$@" rev-list --max-count=1 --all --not --glob=refs/forge || echo failed)" ]; }

pinned_commit() { git ls-files --stage -- "$1" | sed -n 's/^160000 \([0-9a-f]*\) 0.*/\1/p'; }
is_clean() { [ -z "$(git -C "./$1" status --porcelain --ignore-submodules=none || echo failed)" ]; }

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
    pin=$(pinned_commit "$path")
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
            is_clean "$path" && ! has_own_commits -C "./$path"; then
            rm -rf "./$path"
        fi
    done
}

# empty_outdated PARENT PATH...: for submodules whose new commit could not be fetched.
# Left at the old commit, one would look like a change, and `git add -A` would commit the old pin again.
empty_outdated() {
    [ -e "$1/.git" ] || return 0
    cd "$1"
    shift
    for path; do
        pin=$(pinned_commit "$path")
        [ "$pin" ] && [ -f "$path/.git" ] || continue
        head=$(git -C "./$path" rev-parse HEAD)
        if [ "$head" != "$pin" ] && git -C "./$path" show-ref --quiet "refs/forge/pinned/$head" && is_clean "$path"; then
            git submodule --quiet deinit --force -- "$path"
        fi
    done
}

# While checks run, this holds the files, HEAD and index of each edited submodule. checkout.sh makes the folder.
EDITS=.git/the-loop/hidden/submodules

# hide_edits PATH...
hide_edits() {
    unset GIT_LFS_SKIP_SMUDGE
    for path; do
        if [ -f "$path/.git" ]; then printf '%s\0' "./$path"; fi
    done >"$EDITS.paths"
    [ -s "$EDITS.paths" ] || return 0
    {
        cat "$EDITS.paths"
        for path; do
            [ -f "$path/.git" ] || continue
            own=$(git -C "./$path" rev-parse --absolute-git-dir)
            find ".${own#"$(pwd -P)"}" -type f \( -name HEAD -o -name index \) -print0
        done
    } | tar -c -f "$EDITS.new" --format=posix --null -T -
    mv "$EDITS.new" "$EDITS.tar"
    sleep 1 # Python's bytecode cache would miss a file that changes twice in one second
    reset='if git cat-file -e "$sha1"; then
        git read-tree --reset -u "$sha1" && git update-ref --no-deref HEAD "$sha1" && git clean -qffd
    fi'
    for path; do
        pin=$(pinned_commit "$path")
        [ "$pin" ] && [ -f "$path/.git" ] || continue
        (cd "./$path"; sha1=$pin; eval "$reset"; git submodule --quiet foreach --recursive "$reset")
    done
}

# Undo `hide_edits`. It can be repeated after a crash.
restore_edits() {
    [ -e "$EDITS.tar" ] || return 0
    xargs -0 rm -rf -- <"$EDITS.paths"
    tar -x -p -o -f "$EDITS.tar"
    # So that build tools notice that these are no longer the files that they last built.
    git submodule --quiet foreach --recursive \
        'git diff -z --name-only --no-renames --ignore-submodules HEAD | xargs -0 touch -c -h -- .git'
    rm "$EDITS.tar"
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
