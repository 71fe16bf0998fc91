#!/usr/bin/env bash
# run.sh installed|fetched SOURCE BUILD [CMAKE_ARG...]: builds and runs user.cpp outside the checkout.
set -euo pipefail
way=$1 source=$2 build=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source/tests/package" "$work/user"

if [[ $way == installed ]]; then
  cmake --install "$build" --prefix "$work/staged" >/dev/null
  mv "$work/staged" "$work/moved"
  [[ ! -e $build/bin/hodcart ]] || "$work/moved/bin/hodcart" --version
  set -- "$@" -Dhodcart_ROOT="$work/moved"
else
  # A repository of the files as they are now, so that the test needs no history and sees every edit.
  git init --quiet --initial-branch=main "$work/origin"
  cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,serialize,runtime,tests,samples,bench} "$work/origin"
  git -C "$work/origin" add --all
  git -C "$work/origin" -c user.name=test -c user.email=test@localhost commit --quiet --message=test
  set -- "$@" -DHODCART_URL="file://$work/origin" -DCMAKE_CXX_FLAGS=-O0
fi
cmake -S "$work/user" -B "$work/build" --log-level=ERROR "$@"
cmake --build "$work/build" --target user --parallel "$(nproc)"
cd "$work"
[[ $(build/user) == "the sum is 20" ]]
