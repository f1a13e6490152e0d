#!/bin/bash
# Tests every port of a job's allocation, and fails if the job should not start. Arguments go to the
# campaign. Make it the first command of the batch script:
#   /usr/share/railmap/campaign/recipes/slurm/prolog.sh --fabric /etc/slurm/topology.conf || exit
# A fail, a host that stopped answering or no verdict stops the job. The run is then in
# runs/prolog-JOB-TIME, with a drain.sh for an administrator.
#   RAILMAP_LAUNCHER   what starts it on every node (mpirun)
#   RAILMAP_STRICT=1   also stop the job if the verdict is incomplete and names no bad host
#
# It is not a hook for slurm.conf. Prolog runs on each node alone and PrologSlurmctld before the
# nodes are ready, so neither can launch a step across the allocation. SrunProlog runs before every
# step, and only under srun.
#
# The figures below are SIMULATED, by campaign/run.sh --simulate azure-ndv5 --preset prolog.
#
# Seconds, including an assumed launch of 6 s and 5 ms a host. Above 256 hosts the preset skips the
# loopback tests and GPU memory, because starting CUDA takes 4 s. 32 hosts of aws-p5 take 16 s.
#   Hosts                      1     32    128    256    512    901   1023   1024
#   Healthy                 10.6   11.7   12.4   13.3   11.0   14.6   15.6   15.0
#   A slow and a dead port         13.9   16.2   17.1                        17.3
#   A hung host                    17.4   18.0   19.0                        20.9
#
# Each row is 60 seeds on 5, 16 and 32 hosts with --leaf-hosts 8, once healthy and once with a dead
# port and a cable at 80%. Every faulty allocation failed, and none named a healthy host.
#                                               Healthy:            Faulty: a bad   Median seconds:
#                                               failed  incomplete  host not named  healthy, faulty
#   No flag, --noise 0.05 or --tenants 0.5           0           0               0  12, 14
#   --hide-fabric, with --tenants 0.5 or
#     --routing ecmp                                 0           0               0  12, 22
#   --dips 0.02                                      0           0               1  12, 14
#   --dips 0.1                                       2          25               2  13, 16
#   --tenants 0.5 --leaf-hosts 2 --hide-fabric       2          33              11  14, 31
#   --tenants 0.2 --leaf-hosts 1                     0          59              52  14, 32
# Of 20 runs each, it passed a flapping-port in 7 and an erratic-port in 9.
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
