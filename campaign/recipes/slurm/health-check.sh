#!/bin/bash
# Drains a node on which `railmap doctor` finds a failure. In slurm.conf:
#   HealthCheckProgram=/usr/share/railmap/campaign/recipes/slurm/health-check.sh
#   HealthCheckInterval=600
# It never resumes a node: someone should see why it failed. After a repair, delete the state.
PATH=$PATH:/usr/local/bin:/usr/bin:/bin
# slurmd gives no PATH of the user's, so an installed copy also looks in its own tree.
PATH=$PATH:$(dirname "$(readlink -f "$0")")/../../../../../bin

state=${RAILMAP_STATE:-/var/lib/railmap/health-check.json}
mkdir -p "$(dirname "$state")"

report=$(railmap doctor --state "$state" 2>&1)
status=$?
((status != 0)) || exit 0
if ((status != 1)); then
    echo "health-check.sh: this node was not checked: $report" >&2
    exit "$status"
fi
# A switch that restarts takes all its links down once, which must not drain all its nodes.
reason=$(grep -i '^ *fail ' <<< "$report" | tr -s ' ' |
    grep -v -m 1 'flapping-port .* rose by 1 within' | cut -c 1-200)
[[ $reason ]] || exit 0
node=${SLURMD_NODENAME:-$(hostname -s)}
# `drain.sh resume` releases what railmap drained, so another's reason must stay.
sinfo --noheader --all --nodes="$node" --format=%E | grep -qv '^\(none$\|railmap: \|Not responding\)' && exit 0
scontrol update "NodeName=$node" State=DRAIN "Reason=railmap: $reason"
