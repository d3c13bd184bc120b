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
#SBATCH --open-mode=append
#SBATCH --output=latentcube-%j.log

[[ $1 == plan ]] || set -- run "$@"
latentcube "$@" --allocation &

# Five minutes before the walltime, SLURM sends USR1: the driver saves, and exits with 138.
driver=$!
trap 'kill -USR1 "$driver"' USR1
trap 'kill -TERM "$driver"' TERM
while kill -0 "$driver" 2>/dev/null; do wait "$driver"; done
wait "$driver"
status=$?
if ((status == 138)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
