# SPDX-License-Identifier: BSD-2-Clause
# Runs a command where it has what it needs: on this machine, or in one or two guests.
# shellcheck shell=bash

# Prints the name of the first RDMA device that has an active port.
find_adapter() {
	local state

	for state in /sys/class/infiniband/*/ports/*/state; do
		if grep -qsw ACTIVE "$state"; then
			basename "${state%/ports/*}"
			return
		fi
	done
	return 1
}

# Settles KEEL_TARGET, which is where commands that need a device run.
choose_target() {
	local adapter

	adapter=$(find_adapter) || true
	export KEEL_TARGET=${KEEL_TARGET:-${adapter:+adapter}}
	case $KEEL_TARGET in
	adapter)
		[[ $adapter ]] || die "KEEL_TARGET is 'adapter', but no RDMA port is active"
		say "using this machine's RDMA adapter, $adapter"
		;;
	lab) say "using the lab: Soft-RoCE in a QEMU guest" ;;
	'')
		say "no RDMA adapter is active, so using the lab: Soft-RoCE in a QEMU guest"
		KEEL_TARGET=lab
		;;
	*) die "KEEL_TARGET must be 'adapter' or 'lab', not '$KEEL_TARGET'" ;;
	esac
}

select_provider() {
	export FI_PROVIDER_PATH=$KEEL_PREFIX/lib/libfabric FI_PROVIDER=$KEEL_PROVIDER
}

# The tests promise that keel needs no settings, so none may leak in from the caller.
drop_settings() {
	local name

	for name in "${!FI_KEEL_@}" "${!FI_MR_CACHE_@}"; do
		say "ignoring $name"
		unset "$name"
	done
}

# Prints a script that runs the command with our KEEL_* and FI_* variables.
guest_script() { # COMMAND...
	local name

	for name in "${!KEEL_@}" "${!FI_@}"; do
		printf 'export %s=%q\n' "$name" "${!name}"
	done
	echo 'export KEEL_SHARE=/lab/share'
	printf '%s\n' "${*@Q}"
}

# libfabric reads all of /proc/kallsyms as it starts, which costs more than most tests do.
# Hiding it takes a mount namespace, so without that privilege the tests are only slower.
without_kallsyms() { # COMMAND...
	local hide='mount --bind /dev/null /proc/kallsyms'

	if unshare --mount sh -c "$hide" 2>/dev/null; then
		unshare --mount sh -c "$hide"' && exec "$@"' sh "$@"
	else
		"$@"
	fi
}

needs_guest() { # PLACE
	[[ $1 != host && ($1 != device || $KEEL_TARGET != adapter) ]]
}

# PLACE is `host`, `device` (KEEL_TARGET), `guest`, `arm64` (a guest of that architecture), or
# `pair` (the first of two guests).
# SHARE is a folder that the command can write to, under the name in KEEL_SHARE.
# `lab_options`, if set, has more options for lab/guest/run.
# shellcheck disable=SC2154
run_at() { # PLACE SECONDS SHARE COMMAND...
	local place=$1 limit=$2 share=$3 second=() arch=()

	shift 3
	if ! needs_guest "$place"; then
		KEEL_SHARE=$share without_kallsyms timeout --foreground -k 5 "$limit" "$@" </dev/null
		return
	fi
	[[ $place != pair ]] || second=(/dev/null)
	[[ $place != arm64 ]] || arch=(--arch arm64)
	"$KEEL_SOURCE/lab/guest/run" --limit "$limit" --share "$share" "${lab_options[@]}" "${arch[@]}" \
		<(guest_script "$@") "${second[@]}"
}
