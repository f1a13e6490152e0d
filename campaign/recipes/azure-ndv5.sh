#!/bin/bash
# Measures two allocated ND H100 v5 VMs. It creates no cloud resource, and leaves the VMs running.
#   module load mpi/openmpi
#   azure-ndv5.sh --price 98 vm1 vm2
# It checks both VMs, prints the time and the cost, and asks. Then it runs the full campaign and the
# collectives, writes the report and a plan for 128 nodes, and packs bundle.tar.gz to share.
# The module sets LD_LIBRARY_PATH, so give your own mpirun commands -x LD_LIBRARY_PATH too.
set -euo pipefail

usage() {
    cat << END
usage: azure-ndv5.sh [OPTIONS] HOST HOST [-- CAMPAIGN_OPTIONS]

Run it on the first VM, with railmap at the same path on both and ssh working between them.

  -o DIR          where the findings go (runs/azure-ndv5-DATE)
  --price USD     for one node-hour (98)
  --yes           do not ask before measuring
  --any-machine   go on although the hosts are no ND H100 v5, or doctor finds a failure
END
}

stop() {
    echo "azure-ndv5.sh: $2" >&2
    exit "$1"
}

run=runs/azure-ndv5-$(date +%Y%m%d-%H%M%S) price=98 ask=1 strict=1 hosts=()
while (($#)); do
    case $1 in
    -o | --price)
        (($# > 1)) || stop 2 "$1 needs a value"
        if [[ $1 == -o ]]; then run=$2; else price=$2; fi
        shift
        ;;
    --yes) ask=0 ;;
    --any-machine) strict=0 ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    -*) stop 2 "unknown option $1; see --help" ;;
    *) hosts+=("$1") ;;
    esac
    shift
done
((${#hosts[@]} == 2)) || stop 2 "it needs two hosts; see --help"

echo "== Preflight"
command -v mpirun > /dev/null || stop 3 "mpirun is not on the PATH: try 'module load mpi/openmpi'"
railmap=$(command -v railmap) || stop 3 "railmap is not on the PATH"
probe=$(command -v railmap-probe) || stop 3 "railmap-probe is not on the PATH"
[[ ! -e $run ]] || stop 2 "$run exists already: name another folder with -o"
# The image's MPI modules set LD_LIBRARY_PATH, and mpirun forwards no variable unasked.
mpirun=(mpirun ${LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH})
for host in "${hosts[@]}"; do
    on_host=("${mpirun[@]}" -H "$host" -np 1 --bind-to none)
    machine=$("${on_host[@]}" "$railmap" show --json < /dev/null) ||
        stop 3 "cannot run $railmap on $host: check ssh, and that it is installed there"
    if ((strict)) && ! grep -q '"machine": "azure-ndv5"' <<< "$machine"; then
        stop 1 "$host is not an ND H100 v5 with all of its GPUs and NICs: see 'railmap show' there"
    fi
    if ! "${on_host[@]}" "$railmap" doctor < /dev/null && ((strict)); then
        stop 1 "doctor found a failure on $host: fix it before you pay for measurements"
    fi
done

echo "== Time and cost"
campaign=("${mpirun[@]}" -H "${hosts[0]},${hosts[1]}" "$probe" campaign --preset full --price "$price" "$@")
"${campaign[@]}" --dry-run < /dev/null
if ((ask)); then
    read -r -p "Measure now? [y/N] " answer || true
    [[ ${answer:-} == [yY]* ]] || stop 3 "nothing was measured; answer y, or give --yes"
fi

echo "== Campaign"
verdict=0
"${campaign[@]}" -o "$run" < /dev/null || verdict=$?
[[ -s $run/fitted.json ]] || stop "$((verdict ? verdict : 3))" "the campaign left no model in $run"

echo "== Collectives, with a rank for each GPU"
ranks=$(grep -c '"index":' <<< "$machine") || ranks=1
"${mpirun[@]}" -H "${hosts[0]}:$ranks,${hosts[1]}:$ranks" \
    "$railmap" exec -- "$probe" collective -o "$run" < /dev/null ||
    echo "azure-ndv5.sh: the collectives failed; the other findings stand" >&2

echo "== Findings"
"$railmap" report "$run"
"$railmap" plan --model "$run/fitted.json" --nodes 128 -o "$run/plan-128-nodes" > /dev/null
"$railmap" bundle "$run" -o "$run/bundle"
tar -C "$run" --owner=0 --group=0 --numeric-owner -czf "$run/bundle.tar.gz" bundle
echo "Read $run/report.html. Share $run/bundle.tar.gz, in which names and addresses are replaced."
exit "$verdict"
