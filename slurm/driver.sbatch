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
latentcube "$@" &

# Five minutes before the walltime, SLURM sends USR1: the driver saves, and exits with 138.
driver=$!
trap 'kill -USR1 "$driver"' USR1
trap 'kill -TERM "$driver"' TERM
while kill -0 "$driver" 2>/dev/null; do wait "$driver"; done
wait "$driver"
status=$?
if ((status == 138)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
