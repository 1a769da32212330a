#!/usr/bin/env bash
# Installs the model servers of `npm run test:servers` from conda-forge, unless they are installed.
set -euo pipefail
servers_directory="${PLIMSOLL_SERVERS_DIRECTORY:-$(cd "$(dirname "$0")/.." && pwd)/hosts/servers}"

# Each server gets its own prefix: in a shared one, ollama loads llama.cpp's ggml library and crashes.
install_server() {
  local program=$1 package_spec=$2
  [ -x "$servers_directory/$program/bin/$program" ] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba was not found on PATH. It is needed to install $package_spec from conda-forge." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$servers_directory/$program" --channel conda-forge "$package_spec"
}

install_server llama-server 'llama.cpp=9222=cpu*'
install_server ollama 'ollama=0.24.0=cpu*'
