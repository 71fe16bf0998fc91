#!/usr/bin/env bash
# tutorial.sh BATCHES TRAINER: the tutorial's programs do what it says.
set -euxo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export OMP_NUM_THREADS=1

[[ $("$1" | tail -n 1) == "n: [2], powers: [2, 2]" ]]
[[ $("$2") =~ ^step\ 570\;\ (19.|200)\ of ]]
mv model.safetensors unbroken.safetensors
rm -r run
"$2" 4
[[ $("$2") == "from step 200 to step 570; "* ]]
cmp model.safetensors unbroken.safetensors
