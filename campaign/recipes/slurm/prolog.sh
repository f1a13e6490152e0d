#!/bin/bash
# Tests every port of a job's allocation, and fails if the job should not start. Arguments go to the
# campaign. Make it the first command of the batch script:
#   /usr/share/railmap/campaign/recipes/slurm/prolog.sh --fabric /etc/slurm/topology.conf || exit
# It is not for Prolog or PrologSlurmctld in slurm.conf, which run before any step can be launched.
#   RAILMAP_LAUNCHER   what starts it on every node (mpirun)
#   RAILMAP_STRICT=1   also stop the job if the verdict is incomplete and names no bad host
if [[ -z ${SLURM_JOB_ID:-} ]]; then
    echo "prolog.sh: run it inside a Slurm job" >&2
    exit 2
fi
run=runs/prolog-$SLURM_JOB_ID-$(date +%Y%m%d-%H%M%S)
read -r -a launcher <<< "${RAILMAP_LAUNCHER:-mpirun}"

"${launcher[@]}" railmap-probe campaign --preset prolog --time-limit 2m -o "$run" "$@" < /dev/null
status=$?
# A host that stopped answering leaves the verdict incomplete too, and would hang the job.
if ((status == 3)) && [[ ${RAILMAP_STRICT:-0} == 0 && -e $run/bad.hosts ]] &&
    ! grep -q '^[^#]' "$run/bad.hosts"; then
    echo "prolog.sh: no fault was found, but not every port was proven; the job goes on" >&2
    exit 0
fi
((status == 0)) || echo "prolog.sh: the job is stopped, with status $status; see $run" >&2
exit "$status"
