#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Generates the configure script.
set -e
cd "$(dirname "$0")"
mkdir -p config
exec autoreconf --install
