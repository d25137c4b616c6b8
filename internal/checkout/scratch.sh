# Makes $GIT_DIR a repository with the objects, refs and index of the one here, and none of
# its configuration or hooks. $1 is the object format. It prints the commits that may have no
# ref: where a detached HEAD is or was left, and what a rebase or merge has put aside.
set -e
ignored=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore
export HOME=/dev/null XDG_CONFIG_HOME=/dev/null
(unset GIT_WORK_TREE && git init --quiet --bare --template= --object-format="$1" "$GIT_DIR")
git config core.bare false
git config core.excludesFile "$ignored"
if ! [ -e .git ] && ! [ -L .git ]; then
	exit
fi
theirs=$(git rev-parse --resolve-git-dir "$PWD/.git")
if [ -d "$theirs/reftable" ] || [ -e "$theirs/commondir" ]; then
	echo "$theirs no longer keeps its refs in its own files, so its work cannot be found" >&2
	exit 1
fi
mkdir -p "$GIT_DIR/info" "$GIT_DIR/logs/refs"
printf '%s\n' "$theirs/objects" >"$GIT_DIR/objects/info/alternates"
cd "$theirs"
cp -R refs/. "$GIT_DIR/refs"
for name in HEAD packed-refs shallow index sharedindex.* info/exclude logs/refs/stash; do
	# The index keeps its time, by which git knows which files to read again.
	if [ -f "$name" ]; then cp -p "$name" "$GIT_DIR/$name"; fi
done
for dir in . worktrees/*; do
	for name in logs/HEAD HEAD rebase-merge/orig-head rebase-merge/autostash rebase-apply/orig-head rebase-apply/autostash MERGE_AUTOSTASH; do
		if [ -f "$dir/$name" ]; then
			sed -n -e 's/.*checkout: moving from \([0-9a-f]*\) to .*/\1/' -e '/^[0-9a-f]\{40,64\}$/p' "$dir/$name"
		fi
	done
done
