# One worker job, in dask-jobqueue's terms. Set the partition and the account.
jobqueue:
  slurm:
    queue: CHANGE_ME          # the partition; `sinfo` lists them
    account: CHANGE_ME        # delete this line if your site has no accounts
    cores: 8                  # one worker process on each
    memory: 8GB               # for the whole job
    walltime: "01:00:00"      # a job that runs out of time is replaced
    interface: null           # the network between nodes, such as ib0; null for the default
    # Workers use the driver's Python and inherit its environment. Add what else they need:
    job-script-prologue: []   # such as ["module load gcc"]
    job-extra-directives: []  # such as ["--qos=short"]
