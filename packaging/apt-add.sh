#!/bin/bash
# apt-add.sh [APT_OPTION...] PACKAGE...: installs packages, as root. If that would remove, upgrade or
# downgrade any package but railmap, it names them, changes nothing and exits 3. A first option
# of --upgrade allows the upgrades that cannot be avoided.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
pins=$(mktemp)
trap 'rm -f "$pins"' EXIT

# Keeps the lines of a simulation that change an installed package.
changes() {
    sed -nE '/^Inst railmap /d; s/^(Remv|Purg) ([^ ]+).*/    remove \2/p
        s/^Inst ([^ ]+) \[([^]]+)\] \(([^ ]+).*/    replace \1 \2 by \3/p'
}

# The newest headers would upgrade their library, so prefer the version of each source that is here.
preferences=
eval "$(apt-config shell preferences Dir::Etc::preferences/f)"
{
    [[ ! -f $preferences ]] || cat "$preferences"
    dpkg-query -W -f '${db:Status-Status} ${source:Package} ${Version}\n' | sort -u |
        sed -nE 's/^installed (.*) (.*)/\nPackage: src:\1\nPin: version \2\nPin-Priority: 999/p'
} > "$pins"

apt-get -qq update
install=(apt-get -q install -y --no-install-recommends "$@")
if plan=$("${install[@]}" -o "Dir::Etc::preferences=$pins" --simulate 2>&1) &&
    [[ -z $(changes <<< "$plan") ]]; then
    "${install[@]}" -o "Dir::Etc::preferences=$pins" --no-remove
    exit
fi
[[ $1 != --upgrade ]] || exec "${install[@]}" --no-remove

wanted=$("${install[@]}" --simulate 2> /dev/null | changes) || true
if [[ $wanted ]]; then
    printf 'Nothing was installed, because apt would change packages that are here:\n%s\n' "$wanted"
    echo "If you want that, run: apt-get install --no-install-recommends $*"
else
    printf '%s\nNothing was installed, because apt cannot add these: %s\n' "$plan" "$*"
fi >&2
echo "docs/reference/install.md has a way that leaves the system's packages alone." >&2
exit 3
