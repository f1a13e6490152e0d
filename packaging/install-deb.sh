#!/bin/sh
# install-deb.sh FILE [APT_OPTION...]: installs railmap's DEB with what it needs to measure and to plot.
set -eu
package=$(realpath "${1:?usage: install-deb.sh FILE [APT_OPTION...]}")
shift
exec "$(dirname "$0")/debian-packages.sh" run -- "$@" "$package" < /dev/null
