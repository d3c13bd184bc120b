#!/usr/bin/env bash
# Run the studies that test the rule into the folder given, and print the tables of rule.md.
# Finished cubes are not run again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: make.sh FOLDER}"
cd "$1"

like() { latentcube init "$1.toml" --like "$2" --overwrite >/dev/null && sed -i "$3" "$1.toml"; }
like fresh enumeration 's/^seed = 1/seed = 2/'
like tests enumeration 's/^seed = 1/seed = 3/; s/^n = { among.*/n = { among = [100, 200, 500] }/
    s/^starts = .*/starts = 24/; s/^finals = .*/finals = 6\ntests = ["LMR", "BLRT"]\ndraws = 19/'
like paper lta 's/^classes = .*/classes = [1, 2, 3, 4, 5, 6]/'

latentcube run fresh.toml -o fresh.zarr --replications 600 >/dev/null
latentcube run "$here/plain.toml" -o plain.zarr >/dev/null
latentcube run paper.toml -o paper.zarr --replications 20 --where n=100,200,500,1000 >/dev/null
latentcube run tests.toml -o tests.zarr --replications 20 >/dev/null
python "$here/tables.py"
