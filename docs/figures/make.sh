#!/usr/bin/env bash
# Remake the figures of the README and the tutorials, which stand beside this script.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

latentcube fit ../../examples/school.toml -o "$work/lta" --formats svg >/dev/null
cp "$work"/lta/{profiles,transitions}.svg .
