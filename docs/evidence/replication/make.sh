#!/usr/bin/env bash
# Run the built-in studies into the folder given, and remake the tables and figures beside this
# script. Finished cubes are not run again.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: make.sh FOLDER}"
cd "$1"

for study in lta lta-robustness trees trees-corrected; do
    latentcube run "$study" >/dev/null
done
latentcube run gmm --replications 40 >/dev/null
latentcube init lta-bootstrap.toml --like lta --overwrite >/dev/null
echo 'tests = ["BLRT"]' >>lta-bootstrap.toml # [analysis] is the file's last table.
latentcube run lta-bootstrap.toml --replications 20 >/dev/null

table() { latentcube summary "$1.zarr" --by "$2" --csv >"$here/$1-by-${2//,/-}.csv"; }
table lta n
table lta n,entropy
table lta attrition
table lta-bootstrap n
table lta-robustness scenario
table trees effect_size,n
table trees ordinal_test
table trees-corrected effect_size,n
table trees-corrected ordinal_test
table gmm effect_size,n

for study in lta trees-corrected; do
    latentcube report "$study.zarr" -o "$study-report" --formats png --overwrite
    cp "$study-report/accuracy.png" "$here/$study-accuracy.png"
done
