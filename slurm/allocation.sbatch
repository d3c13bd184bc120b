#!/usr/bin/env bash
# The driver and all workers in one job, for sites where a job may not submit jobs. Set the
# partition and the account, activate the environment that has latentcube, and type:
#
#   sbatch slurm/allocation.sbatch lta -o lta.zarr
#
# The arguments are those of `latentcube run`, or `plan` and its arguments.
#
#SBATCH --partition=CHANGE_ME
#SBATCH --account=CHANGE_ME
#SBATCH --job-name=latentcube
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
#SBATCH --output=latentcube-%j.log

[[ $1 == plan ]] || set -- run "$@"
[[ -f /dev/stdout ]] && chmod go= /dev/stdout  # The log holds the dashboard's secret address.

# Five minutes before the walltime, SLURM sends USR1. A driver that is still starting ignores it,
# so it is passed on until the driver ends: with 138 if it has saved new work and more is left.
warned=
trap 'warned=yes' USR1
(trap '' USR1; exec latentcube "$@" --allocation) &
driver=$!
trap 'kill -TERM "$driver"' TERM
while sleep 1; kill -0 "$driver" 2>/dev/null; do
    [[ $warned ]] && kill -USR1 "$driver" 2>/dev/null
done
wait "$driver"
status=$?
if ((status == 138)); then
    until scontrol requeue "$SLURM_JOB_ID" || ((++tries == 10)); do sleep 15; done
fi
exit "$status"
