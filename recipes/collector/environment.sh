#!/bin/bash
# Sourced with a recipe's arguments. Downloads and compiled crates stay in the build folder.
export CARGO_HOME=$2/cargo CARGO_TARGET_DIR=$2/target CARGO_BUILD_JOBS=$JOBS
cd "$1/collector" || exit
