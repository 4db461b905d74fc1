# SPDX-License-Identifier: BSD-2-Clause
# keelctl and examples/watch_ports.c on the simulator: several devices, and every kind of entry.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/keelctl.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/connectx.sh"

# The doctor has to test the adapter without this setting.
unset FI_KEEL_SHM

on() { # WORLD NAME COMMAND...
	check_on "$1" "keelctl/$2" in_scratch "${@:3}"
}

help_and_version() {
	local version

	version=$(sed -n 's/^#define PACKAGE_VERSION "\(.*\)"/\1/p' "$KEEL_BUILD/config.h")
	exits_with 0 keelctl watch --help
	says out '^Usage: keelctl'
	exits_with 0 keelctl --version
	says out "^keelctl $version "
	exits_with 0 keelctl --version --json
	holds ".version == \"$version\""
	says "$KEEL_PREFIX/share/man/man1/keelctl.1" 'EXIT STATUS'
}

bad_arguments() {
	local complaint words

	while IFS='|' read -r complaint words; do
		read -ra words <<<"$words"
		exits_with 2 keelctl "${words[@]}" </dev/null
		says err "^keelctl: .*$complaint"
		[[ ! -s out ]] || fail "it wrote to stdout"
	done <<'CASES'
give a command|--json
unknown command 'ports'|ports
--colour|devices --colour
unexpected argument 'sim0'|devices sim0
unexpected argument '--json'|devices -- --json
ping needs a host, or --listen|ping
unexpected argument 'b'|ping a b
doctor does not take --listen|doctor --listen
--port takes a number up to|ping --listen --port 65536
does not take --count|doctor --count 1
does not take --timeout|--timeout 1 devices
--count|watch --count
not '0'|watch --count 0
not '-1'|watch --count -1
not '2x'|watch --count 2x
not '99999999999999999999'|watch --count 99999999999999999999
not ''|watch --timeout=
not '0'|watch --timeout 0
not 'nan'|watch --timeout nan
not '1e99'|watch --timeout 1e99
CASES
}

unwritable_output() {
	exits_with 3 bash -c 'keelctl devices >/dev/full'
	exits_with 3 bash -c 'keelctl watch >&-'
	output=/dev/full start_watcher keelctl watch
	keel-sim ctl carrier sim0:1 down
	watcher_ends_with 3
	says err 'No space'
}

json_holds_any_text() {
	FI_PROVIDER=$'"\\\t\n\xc3\xa9\xf0\x9f\x9a\xa2|\xff|\xc0\x80|\xed\xa0\x80|\xe2\x82' \
		exits_with 1 keelctl doctor --json
	iconv -f UTF-8 -t UTF-16 out >/dev/null
	holds 'any(.findings[].message; contains(
		"\"\\\t\n\u00e9\ud83d\udea2|\ufffd|\ufffd\ufffd|\ufffd\ufffd\ufffd|\ufffd\ufffd"))'
}

devices_table() {
	keel-sim ctl carrier sim0:2 down
	exits_with 0 keelctl devices
	says out '^DEVICE +PORT +STATE +LINK +INTERFACE +ADDRESS +GID +INLINE +NUMA +PATH +HMEM +OFFLOADS +QUIRKS$'
	says out '^sim0 +1 +up +infiniband .* 127.42.1.1 +fe80:'
	says out '^sim0 +2 +down +infiniband '
	says out '^sim1 +1 +up +roce +[^ ]+ +127.42.3.1 +::ffff:127.42.3.1 +32 '
	says out '^sim2 +1 +up +iwarp +[^ ]+ +127.42.4.1 '
	require_equal "the rows and their widths" "$(awk '!/^note/ { print NF }' out | xargs)" '13 13 13 13 13'
}

devices_json() {
	POSIXLY_CORRECT=1 exits_with 0 keelctl devices --json
	mv out after
	exits_with 0 keelctl --json devices
	cmp out after
	holds '[.devices[] | [.name, (.ports | length), .ports[0].link]] ==
		[["sim0", 2, "infiniband"], ["sim1", 1, "roce"], ["sim2", 1, "iwarp"]]'
	holds '.devices[0].ports[0] | .lid > 0 and .gid_type == "ib"'
	holds '.devices[1] | .inline_size == 32 and .error == null'
	holds '.devices[1].ports[0] | .lid == null and .gid_type == "roce_v2" and
		.address == "127.42.3.1" and [.gids[] | select(.gid == "::ffff:127.42.3.1").index] == [1]'
	holds '.devices[2] | .vendor_id == 5157 and (.quirks | length > 0 and all(test("^[^,]+$")))'
}

shows_data_path() { # KIND [OBSTACLE_PATTERN VARIABLE=VALUE...]
	exits_with 0 env "${@:3}" keelctl devices --json
	holds ".devices[0].ports[0] | .data_path == \"$1\" and
		(.direct_path_obstacle // \"none\" | test(\"${2:-^none$}\"))"
	exits_with 0 env "${@:3}" keelctl devices
	says out "^[^ ]+ +1 +up .* $1 "
	if (($# > 1)); then
		says out "^note: [^ ]+ port 1 takes no direct path, as .*$2"
	else
		require_equal "the number of notes" "$(grep -c '^note.*direct path' out)" 0
	fi
}

device_memory() {
	exits_with 0 keelctl devices --json
	holds '[.devices[].device_memory] == [["dmabuf"], [], []]'
	holds '[.devices[] | .device_memory_obstacle // "none" | split(" ")[0]] == ["none", "its", "iWARP"]'
	exits_with 0 keelctl devices
	says out '^sim0 .* dmabuf '
	says out '^note: sim1 cannot reach device memory, as its driver'
	exits_with 0 keelctl doctor --json
	finds device_memory note 'only by dmabuf'
	finds device_memory note 'cannot reach device memory, as iWARP'
}

data_path_of_each_port() {
	keel-sim ctl carrier sim0:2 down
	shows_data_path verbs
	exits_with 0 keelctl devices --json
	holds '[.devices[].ports[].data_path] == ["verbs", null, "verbs", "verbs"]'
	require_equal "the number of objects left" "$(keel-sim ctl count objects)" 0
}

data_path_follows_the_environment() {
	unset FI_KEEL_DIRECT
	shows_data_path direct
	shows_data_path extended 'FI_KEEL_DIRECT is no' FI_KEEL_DIRECT=no
	shows_data_path extended MLX5_ MLX5_SHUT_UP_BF=1
}

devices_link_local() {
	local gid

	exits_with 0 keelctl devices --json
	holds '.devices[0].ports[0].address == null'
	gid=$(jq -r '.devices[0].ports[0].gids[0].gid' out)
	keel-sim ctl address add sim0:1 "$gid"
	exits_with 0 keelctl devices --json
	holds ".devices[0].ports[0].address == \"$gid\""
}

no_device() {
	exits_with 1 keelctl devices --json
	holds '.devices == []'
	says err 'no RDMA device'
	exits_with 1 keelctl doctor --json
	finds device error 'no RDMA device'

	start_watcher keelctl watch --json
	change device_added keel-sim ctl add sim0
	change device_removed keel-sim ctl remove sim0
	stop_watcher
	require_entries 'select(.port == null) | .event, .device' 'device_added sim0 device_removed sim0'
}

watch_links() {
	keel-sim ctl carrier sim0:1 down
	keel-sim ctl carrier sim1:1 down
	start_watcher keelctl watch --json
	change port_up keel-sim ctl carrier sim1:1 up
	change port_up keel-sim ctl carrier sim0:1 up
	change port_down keel-sim ctl carrier sim1:1 down
	stop_watcher INT
	require_entries '.sequence, .event, .device, .port, .old_state, .new_state' \
		'1 port_up sim1 1 down up 2 port_up sim0 1 down up 3 port_down sim1 1 up down'
	require_entries '.time | sub("[.][0-9]{6}"; "") | now - fromdate | fabs < 90' 'true true true'
}

watch_addresses() {
	start_watcher keelctl watch --json
	change addr_change keel-sim ctl address add sim0:1 127.42.9.9
	change addr_change keel-sim ctl address del sim0:1 127.42.9.9
	stop_watcher
	require_entries '.old_address, .old_type, .new_address, .new_type' \
		'null null 127.42.9.9 roce_v2 127.42.9.9 roce_v2 null null'
}

watch_subnet() {
	start_watcher keelctl watch --json
	change lid_change keel-sim ctl lid sim0:2 77
	change sm_change keel-sim ctl sm-lid sim0:2 78
	change pkey_change keel-sim ctl pkey add sim0:2 0x8001
	change device_failed keel-sim ctl fatal sim0
	stop_watcher
	require_entries 'select(has("new_value")) | .event, .port, .new_value' \
		'lid_change 2 77 sm_change 2 78 pkey_change 2 32769'
	require_entries 'select(.event == "device_failed") | .port, .new_state' 'null failed'
}

watch_count() {
	start_watcher keelctl watch --count 2
	change port_down keel-sim ctl carrier sim0:1 down
	keel-sim ctl carrier sim0:1 up
	watcher_ends_with 0
	says out '^[-0-9]+T[:.0-9]+Z port_up sim0 port 1: down -> up, from [a-z]+$'
	require_equal "the number of lines" "$(wc -l <out)" 2
}

watch_timeout() {
	local start=${EPOCHREALTIME/[.,]/}

	exits_with 0 keelctl watch --timeout 1.5
	((${EPOCHREALTIME/[.,]/} - start >= 1500000)) || fail "it ended early"
	[[ ! -s out ]] || fail "it wrote to stdout"
	exits_with 1 keelctl watch --timeout 0.1 --count 1
	says err 'after 0 of 1 entries'
}

# No entry follows the one that head takes, so no failed write tells keelctl.
watch_closed_pipe() {
	start_watcher bash -o pipefail -c 'keelctl watch | head -n 1'
	keel-sim ctl carrier sim0:1 down
	watcher_ends_with 0
	says out port_down
}

cache_turned_off() {
	FI_MR_CACHE_MONITOR=disabled exits_with 0 keelctl doctor --json
	finds registration_cache note 'a setting turns' 'unset .*FI_MR_CACHE_MONITOR'
}

# Under this personality, uname() gives a release that begins with 2.6.
fork_on_an_old_kernel() { # STATUS MESSAGE_PATTERN
	exits_with 0 keelctl doctor --json
	finds fork ok
	exits_with 0 setarch --uname-2.6 keelctl doctor --json
	finds fork "$@"
	finds transfer ok
}

doctor_passes() { # PORTS
	exits_with 0 keelctl doctor --json
	finds transfer ok
	finds shared_memory ok
	holds 'any(.findings[]; .check == "registration_cache")'
	holds 'all(.findings[]; .status == "ok" or .status == "note" or .check == "memlock")'
	holds "[.findings[] | select(.check == \"transfer\")] | length == $1"
	(($(keel-sim ctl count bytes) > $1 << 20)) || fail "the devices did not carry the data"
	require_equal "the number of objects left" "$(keel-sim ctl count objects)" 0
}

doctor_port_down() {
	keel-sim ctl carrier sim0:1 down
	exits_with 0 keelctl doctor --json
	finds port warning down 'subnet manager'
	holds '[.findings[] | select(.check == "transfer").port] == [2]'
	keel-sim ctl carrier sim0:2 down
	exits_with 1 keelctl doctor
	says out '^error +sim0 port 2: the port is down'
	says out '^ +remedy: check the cable'
	says out '^keel is not ready here: 2 errors'
}

doctor_dead_port_beside_a_spare() {
	keel-sim ctl path sim0:1 sim0:1 down
	exits_with 1 keelctl doctor --json --timeout 6
	holds '[.findings[] | select(.check == "transfer") | .device, .status] == ["sim0", "error", "sim1", "ok"]'
}

doctor_no_address() {
	exits_with 1 keelctl doctor --json
	finds address error 'no address' 'ip address add'
}

doctor_lost_gid() {
	hold_default_gid
	keel-sim ctl mac sim0:1 02:00:00:00:00:42
	exits_with 0 keelctl doctor --json
	finds gid warning 'could not add it again' 'change the MAC again'
	release_default_gid
	keel-sim ctl mac sim0:1 02:00:00:00:00:43
	exits_with 0 keelctl doctor --json
	finds gid ok
}

doctor_failed_device() {
	keel-sim ctl fatal sim0
	exits_with 0 keelctl doctor --json
	finds device warning 'cannot be used'
	holds '[.findings[] | select(.check == "transfer").device] == ["sim1"]'
	exits_with 0 keelctl devices
	says out '^sim0 .* failed '
}

doctor_damaged_data() {
	exits_with 1 keelctl doctor --json
	finds transfer error '1048576 bytes: it arrived with other contents'
}

doctor_timeout() {
	exits_with 1 keelctl doctor --json --timeout 0.001
	finds transfer error 'in time' --timeout
}

# The adapter carries only the transfer check's 1 MiB.
shm_works() {
	exits_with 0 keelctl doctor --json
	finds shared_memory ok 'no QP'
	holds 'any(.findings[]; .check == "single_copy")'
	require_equal "the MiB that the device carried" $(($(keel-sim ctl count bytes) >> 20)) 1
}

shm_turned_off() {
	FI_KEEL_SHM=no exits_with 0 keelctl doctor --json
	finds shared_memory note 'FI_KEEL_SHM turns it off' '^unset FI_KEEL_SHM$'
	holds 'all(.findings[]; .check != "single_copy")'
	finds transfer ok
}

falls_back() { # MESSAGE_PATTERN REMEDY_PATTERN COMMAND_PREFIX...
	exits_with 0 "${@:3}" keelctl doctor --json
	finds shared_memory warning "through the adapter.*$1" "$2"
	holds 'all(.findings[]; .check != "single_copy")'
	finds transfer ok
}

shm_file_size() { # COMMAND_PREFIX...
	falls_back "a file's size" '^ulimit -f unlimited$' "$@" prlimit --fsize=262144
}

shm_file_size_under_conda_libfabric() {
	use_libfabric conda
	shm_file_size "${with_library[@]}"
}

shm_descriptors() {
	local fd=0

	while ((fd < 384)); do
		exec {fd}</dev/null
	done
	falls_back descriptors 'ulimit -n' prlimit --nofile=512
}

shm_unmapped_user() {
	falls_back 'user namespace' overflowuid env
}

shm_other_cause() {
	build_preload 'int memfd_create(const char *name, unsigned int flags) { errno = ENOSYS; return -1; }'
	falls_back 'not implemented' memfd_create env "LD_PRELOAD=$PWD/preload.so:${LD_PRELOAD:-}"
}

doctor_with_preload() { # STATUS
	exits_with "$1" env "LD_PRELOAD=$PWD/preload.so:${LD_PRELOAD:-}" keelctl doctor --json
}

shm_damaged_data() {
	replace_process_vm_readv 'if (to->iov_len > 4096) *(char *)to->iov_base ^= 1;'
	doctor_with_preload 1
	finds shared_memory error '1048576 bytes: it arrived with other contents' FI_KEEL_SHM=no
	finds transfer ok
}

one_copy() {
	exits_with 0 keelctl doctor --json
	finds single_copy ok 'copied once'
}

two_copies() { # ERRNO MESSAGE_PATTERN REMEDY_PATTERN
	replace_process_vm_readv "if (pid != getpid()) { errno = $1; ret = -1; }"
	doctor_with_preload 0
	finds shared_memory ok
	finds single_copy note "copied twice.*$2" "$3"
}

# In a mount namespace, where a file stands in for the sysctl.
two_copies_under_yama() {
	mkdir -p kernel/yama
	mount --bind kernel /proc/sys/kernel
	echo 1 >kernel/yama/ptrace_scope
	two_copies EPERM 'ptrace_scope is 1' 'ptrace_scope=0;'
	echo 3 >kernel/yama/ptrace_scope
	two_copies EPERM 'ptrace_scope is 3' 'ptrace_scope=0 and reboot'
}

# libfabric itself is the judge of each value.
doctor_selection() {
	local filter status

	for filter in '' verbs keel2 KEEL tcp,keel ^keel ^tcp,keel ^tcp 'keel;ofi_rxm' '^keel;ofi_rxm'; do
		status=0
		FI_PROVIDER=$filter fi_info -p keel >/dev/null || status=1
		FI_PROVIDER=$filter exits_with "$status" keelctl doctor --json
		((status == 0)) || finds selection error hides FI_PROVIDER=keel
		finds transfer ok
	done
}

doctor_interfaces() {
	FI_KEEL_INTERFACES=sim1 exits_with 0 keelctl doctor --json
	finds selection ok 'offered sim1 on '
	holds '[.findings[] | select(.check == "transfer").device] == ["sim0", "sim1"]'
	FI_KEEL_INTERFACES=eth9 exits_with 1 keelctl doctor --json
	finds selection error "is 'eth9', and names no port" 'unset FI_KEEL_INTERFACES'
	finds transfer ok
}

doctor_choice() {
	exits_with 0 keelctl doctor --json
	finds choice ok 'a job gets this port .roce, 400 Gb/s., at 127.42.2.1 .*: it is the fastest'
	finds choice note 'not offered .25 Gb/s.: it is slower; traffic does not fail over'
	holds '.choice | [.device, .port] == ["sim1", 1] and (.reason | test("fastest"))'
	holds '[.choice.ports[] | [.device, .offer, .spare]] ==
		[["sim1", "offered", false], ["sim0", "slower", false], ["sim2", "slower", true]]'
	holds '[.findings[] | select(.check == "transfer").device] == ["sim0", "sim1", "sim2"]'
	keel-sim ctl speed sim2:1 400
	SLURM_LOCALID=1 exits_with 0 keelctl doctor
	says out '^ok +sim2 port 1: a job gets this port .* take in turn$'
}

doctor_namespace() {
	exits_with 1 unshare -n keelctl doctor --json
	finds af_ib error 'first network namespace' "host's network"
	holds '.errors == 1 and .choice.device == null and .choice.ports[0].offer == "namespace"'
	exits_with 0 keelctl doctor --json
	holds '.choice.ports[0] | .offer == "offered" and .pkey == 65535'
}

in_namespaces() { # UNSHARE_OPTIONS WORLD FUNCTION
	use_world "$2"
	unshare "$1" "${with_library[@]}" bash -c "$(function_runner)" "$2" in_scratch "$3"
}

moved_prefix() {
	cp -r "$KEEL_PREFIX" moved
	unset FI_PROVIDER_PATH FI_PROVIDER
	exits_with 0 moved/bin/keelctl devices
	FI_PROVIDER_PATH=$PWD FI_PROVIDER=tcp exits_with 0 moved/bin/keelctl watch --timeout 0.1
	exits_with 1 moved/bin/keelctl doctor --json
	finds plugin error 'other programs will not' "FI_PROVIDER_PATH=$(pwd -P)/moved/lib/libfabric\$"
	finds transfer ok
	eval "$(jq -r '.findings[0].remedy' out)"
	exits_with 0 moved/bin/keelctl doctor
}

no_plugin() {
	mkdir bin
	cp "$KEEL_PREFIX/bin/keelctl" bin
	exits_with 0 bin/keelctl devices
	unset FI_PROVIDER_PATH
	exits_with 3 bin/keelctl devices
	exits_with 3 bin/keelctl watch
	says err 'keelctl doctor'
	exits_with 1 bin/keelctl doctor --json
	finds plugin error 'not found' 'make install'
	echo 'not a library' >libkeel-fi.so
	FI_PROVIDER_PATH=$PWD exits_with 1 bin/keelctl doctor --json
	finds plugin error 'cannot be loaded: .*libkeel-fi.so: '
}

under_conda_libfabric() {
	use_libfabric conda
	loads_conda_libfabric "$KEEL_PREFIX/bin/keelctl"
	exits_with 0 "${with_library[@]}" keelctl doctor --json
	finds plugin ok 'libfabric 2.6'
	finds transfer ok
}

example() {
	build_example
	start_watcher ./watch_ports
	change down keel-sim ctl carrier sim0:1 down
	change up keel-sim ctl carrier sim0:1 up
	require_equal "the output" "$(xargs <out)" 'sim0 port 1 is down sim0 port 1 is up'
}

on mlx5 help-and-version help_and_version
on mlx5 bad-arguments-are-named bad_arguments
on mlx5 unwritable-output-is-an-error unwritable_output
on mlx5 json-holds-any-text json_holds_any_text
on mlx5,absent=1 works-with-no-device no_device
on mlx5 finds-its-plug-in-in-a-moved-prefix moved_prefix
on mlx5 explains-a-missing-or-broken-plug-in no_plugin
skip=${KEEL_NO_CONDA:-} on mlx5 runs-under-libfabric-2.6 under_conda_libfabric

on mlx4+hns+cxgb4 devices/has-a-row-for-each-port devices_table
on mlx4+hns+cxgb4 devices/json-describes-each-device devices_json
on hns,ip=0 devices/a-link-local-address-from-the-mac-counts devices_link_local
on mlx4+hns+cxgb4 devices/each-usable-port-has-a-data-path data_path_of_each_port
on mlx5+hns+cxgb4 devices/says-which-reach-device-memory device_memory
on mlx5 devices/plain-verbs-serve-if-the-driver-has-no-others \
	shows_data_path verbs 'not libmlx5' FI_KEEL_DIRECT=yes
[[ ! -x $KEEL_CONNECTX ]] || check_on_connectx ib keelctl/devices/the-data-path-follows-the-environment \
	in_scratch data_path_follows_the_environment

on mlx5+cxgb4 watch/starts-with-every-port-down watch_links
on mlx5 watch/names-the-address watch_addresses
on mlx4 watch/gives-subnet-changes-and-failure watch_subnet
on mlx5 watch/ends-at-the-count watch_count
on mlx5 watch/ends-at-the-timeout watch_timeout
on mlx5 watch/ends-when-its-reader-has-gone watch_closed_pipe

on mlx4+mlx5+qedr+cxgb4 doctor/transfers-on-every-port doctor_passes 5
on hns+irdma+bnxt_re+unknown,max_inline=0 doctor/transfers-on-every-port doctor_passes 4
on mlx4,ip=0 doctor/infiniband-needs-no-ip-address doctor_passes 2
on mlx5 doctor/names-the-settings-that-turn-the-cache-off cache_turned_off
on mlx5 doctor/fork-is-safe-on-an-old-kernel-that-says-so fork_on_an_old_kernel ok safe
# The real libibverbs, which finds no RDMA netlink there, and libmlx5, which pins its queues.
[[ ! -x $KEEL_CONNECTX ]] || check_on_connectx ib keelctl/doctor/an-old-kernel-gets-fork-protection \
	in_scratch fork_on_an_old_kernel note 'keel turns it on'
on mlx4 doctor/a-down-port-is-an-error-only-if-all-are doctor_port_down
! full || on mlx5+mlx5 doctor/a-spare-does-not-hide-a-dead-port doctor_dead_port_beside_a_spare
on cxgb4,ip=0 doctor/no-address doctor_no_address
on hns doctor/a-gid-that-the-kernel-lost doctor_lost_gid
on mlx5+hns doctor/a-failed-device-is-passed-over doctor_failed_device
LD_PRELOAD=$KEEL_BUILD/prov/keel/test/tools/.libs/flip_bit.so \
	on mlx5 doctor/damaged-data-fails-the-transfer doctor_damaged_data
on mlx5 doctor/the-transfer-has-a-time-limit doctor_timeout
! full || on mlx5 doctor/reads-FI_PROVIDER-as-libfabric-does doctor_selection
on mlx5+hns doctor/says-what-FI_KEEL_INTERFACES-leaves doctor_interfaces
on mlx5,speed=25+mlx5,speed=400+mlx5,speed=200 doctor/says-which-port-a-job-gets doctor_choice
no_namespaces=$(unshare -Urnm true 2>/dev/null || echo 'this user may not make namespaces')
skip=$no_namespaces check sim/mlx5,link=1,ip=0/keelctl/doctor/af_ib-in-another-namespace \
	in_namespaces -Ur mlx5,link=1,ip=0 doctor_namespace

on mlx5 doctor/shm/carries-its-transfer-without-the-adapter shm_works
on mlx5 doctor/shm/names-the-setting-that-turns-it-off shm_turned_off
on mlx5 doctor/shm/names-a-low-file-size-limit shm_file_size
skip=${KEEL_NO_CONDA:-} on mlx5 doctor/shm/names-the-cause-under-libfabric-2.6 shm_file_size_under_conda_libfabric
on mlx5 doctor/shm/names-a-shortage-of-descriptors shm_descriptors
skip=$no_namespaces check sim/mlx5/keelctl/doctor/shm/names-an-unmapped-user \
	in_namespaces -U mlx5 shm_unmapped_user
on mlx5 doctor/shm/quotes-any-other-cause shm_other_cause
on mlx5 doctor/shm/damaged-data-is-an-error shm_damaged_data
skip=$(! grep -qsv 0 /proc/sys/kernel/yama/ptrace_scope || echo 'Yama restricts tracing') \
	on mlx5 doctor/shm/one-copy-if-siblings-may-read-each-other one_copy
on mlx5 doctor/shm/two-copies-if-they-may-not two_copies ENOSYS 'not implemented' seccomp
skip=$no_namespaces check sim/mlx5/keelctl/doctor/shm/two-copies-under-yama \
	in_namespaces -Urm mlx5 two_copies_under_yama

on mlx5 example-builds-and-watches example
