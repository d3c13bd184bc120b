#!/usr/bin/env bash
# Remake the figures of the README and the tutorials, which stand beside this script.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

latentcube fit ../../examples/school.toml -o "$work/lta" --formats svg >/dev/null
cp "$work"/lta/{profiles,transitions}.svg .

latentcube fit tree ../../examples/synthetic_school.csv --id id --waves gpa9,gpa10,gpa11,gpa12 \
    --degree 2 --residuals equal --cluster school \
    --covariates sex,race,location,ses,maths_efficacy,behaviour,climate \
    --ordered free_lunch,activities,misbehaviour \
    --min-size 250 --prune BIC -o "$work/tree" --formats svg >/dev/null
cp "$work/tree/tree.svg" .
