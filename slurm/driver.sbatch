#!/usr/bin/env bash
# A small job that submits worker jobs and writes the cube. Set the partition and the account
# here and in workers.yaml, activate the environment that has latentcube, and type:
#
#   sbatch slurm/driver.sbatch lta -o lta.zarr --slurm slurm/workers.yaml --jobs 4
#
# The arguments are those of `latentcube run`, or `plan` and its arguments.
#
#SBATCH --partition=CHANGE_ME
#SBATCH --account=CHANGE_ME
#SBATCH --job-name=latentcube
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=latentcube-%j.log

[[ $1 == plan ]] || set -- run "$@"
[[ -f /dev/stdout ]] && chmod go= /dev/stdout  # The log holds the dashboard's secret address.

# Five minutes before the walltime, SLURM sends USR1. A driver that is still starting ignores it,
# so it is passed on until the driver ends: with 138 if it has saved new work and more is left.
warned=
trap 'warned=yes' USR1
(trap '' USR1; exec latentcube "$@") &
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
