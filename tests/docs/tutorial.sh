#!/usr/bin/env bash
# tutorial.sh BATCHES TRAINER: the tutorial's programs do what it says.
set -euxo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export OMP_NUM_THREADS=1

[[ $("$1" | tail -n 1) == "n: [2], powers: [2, 2]" ]]
[[ $("$2") =~ ^570\ steps\;\ (19.|200)\ of ]]
mv model.safetensors unbroken.safetensors
rm run.pt
"$2" 4
[[ $("$2") == "370 steps; "* ]]
cmp model.safetensors unbroken.safetensors
