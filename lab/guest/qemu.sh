# SPDX-License-Identifier: BSD-2-Clause
# The virtual machines: their hardware, their cables and their processes. Sourced by `run`.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with `run`

qemu_pids=() qemu_monitors=()

# A guest runs this machine's programs, so without --arch it has this machine's architecture.
qemu_select_machine() {
	local package

	case ${arch:-$(uname -m)} in
	x86_64)
		debian_arch=amd64 qemu=qemu-system-x86_64 package=qemu-system-x86
		# Emulated AVX is slower than the SSE code that libraries fall back on.
		qemu_machine=pc qemu_tcg_cpu=Westmere qemu_console=ttyS0
		;;
	aarch64 | arm64)
		debian_arch=arm64 qemu=qemu-system-aarch64 package=qemu-system-arm
		qemu_machine=virt,gic-version=max qemu_tcg_cpu=cortex-a72 qemu_console=ttyAMA0
		;;
	*) die "only x86-64 and arm64 are supported, not $(uname -m)" ;;
	esac
	command -v "$qemu" >/dev/null || die "$qemu is missing; install $package"
}

# Under nested virtualisation /dev/kvm may open and yet be unable to run a guest. Only a boot tells.
qemu_choose_accel() {
	local verdict

	if [[ ! -r /dev/kvm || ! -w /dev/kvm ]]; then
		echo tcg
		return
	fi
	verdict=$image/accel-$(uname -nr | cksum | cut -d' ' -f1)
	if [[ ! -s $verdict ]]; then
		if "$lab/run" --accel kvm --limit 20 /dev/null &>"$verdict.log"; then
			echo kvm >"$verdict"
		else
			echo "lab/guest: KVM cannot run a guest here, so they are emulated ($verdict.log)" >&2
			echo tcg >"$verdict"
		fi
	fi
	cat "$verdict"
}

# Guest 1 holds the listening end of each cable.
qemu_add_cables() { # NUMBER
	local i server=off

	(($1 != 1)) || server=on
	for i in 0 1 2; do
		options+=(-netdev "stream,id=n$i,server=$server,addr.type=unix,addr.path=${job//,/,,}/cable$i"
			-device "virtio-net-pci,netdev=n$i,mac=52:54:00:00:0$i:0$1,romfile=")
	done
	mkfifo "$job/monitor$1".{in,out}
	options+=(-chardev "pipe,id=monitor,path=${job//,/,,}/monitor$1" -mon "monitor,mode=control")
	qemu_tell "$1" '{"execute": "qmp_capabilities"}'
}

# The launcher holds the pipe open, so that neither a late nor a dead QEMU can block it.
qemu_tell() { # NUMBER JSON
	local descriptor

	if [[ ! ${qemu_monitors[$1]:-} ]]; then
		exec {descriptor}<>"$job/monitor$1.in"
		qemu_monitors[$1]=$descriptor
	fi
	echo "$2" >&"${qemu_monitors[$1]}"
}

# Does what `lab-cable` has asked for, at both ends.
qemu_serve_cables() {
	local i n up

	for i in 0 1; do
		for up in true false; do
			[[ -e $job/link$i.$up ]] || continue
			for n in "${guests[@]}"; do
				qemu_tell "$n" "{\"execute\": \"set_link\", \"arguments\": {\"name\": \"n$i\", \"up\": $up}}"
			done
			rm "$job/link$i.$up"
		done
	done
}

qemu_add_folder() { # TAG PATH [OPTIONS]
	options+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}")
}

qemu_start() { # NUMBER
	local cmdline="console=$qemu_console loglevel=5 oops=panic panic=-1 mitigations=off net.ifnames=0"
	# On a busy host the kernel takes the late ticks of its timer for a broken interrupt controller.
	cmdline+=" no_timer_check"
	local options=(-machine "$qemu_machine" -m "$memory" -nodefaults -display none -no-reboot
		-serial "file:$job/console$1" -kernel "$image/vmlinuz" -initrd "$job/initrd")

	options+=(-smp "$cpus")
	if [[ $accel == kvm ]]; then
		options+=(-accel kvm -cpu host)
	else
		options+=(-accel "tcg,thread=multi" -cpu "$qemu_tcg_cpu")
		# When the kernel patches its own code while a second emulated CPU runs, QEMU may keep
		# a stale translation, and the kernel dies on int3. So `boot` starts that CPU after
		# the modules, and a busy host must not make the kernel switch clocks.
		cmdline+=" maxcpus=1 tsc=reliable"
		# QEMU 7.2 can leave garbage in the flags after cmpxchg16b. The slab allocator uses
		# that all the time, and an interrupt just then ends in a double fault.
		cmdline+=" clearcpuid=cx16"
	fi
	options+=(-append "$cmdline GUEST=$1 GUESTS=${#guests[@]} DEVICE=$device${arch:+ FOREIGN=yes}")
	qemu_add_folder root / readonly=on
	[[ ! $arch ]] || qemu_add_folder arch "$image/root" readonly=on
	qemu_add_folder job "$job"
	qemu_add_folder share "${share:-$job/share}"
	((${#guests[@]} == 1)) || qemu_add_cables "$1"

	# The death signal covers the one case that no trap can: SIGKILL to the launcher.
	setpriv --pdeathsig KILL "$qemu" "${options[@]}" </dev/null &>"$job/qemu$1.log" &
	qemu_pids[$1]=$!
	disown

	while ((${#guests[@]} == 2)) && ! qemu_has_all_cables && qemu_is_running 1; do
		sleep 0.1
	done
}

# QEMU opens each in a thread of its own, in any order, and guest 2 tries to connect only once.
qemu_has_all_cables() {
	[[ -S $job/cable0 && -S $job/cable1 && -S $job/cable2 ]]
}

# After an internal error of KVM, QEMU pauses the guest instead of exiting.
qemu_is_running() { # NUMBER
	kill -0 "${qemu_pids[$1]}" 2>/dev/null && ! grep -qs 'KVM internal error' "$job/qemu$1.log"
}

qemu_stop_all() {
	((${#qemu_pids[@]} == 0)) || kill -KILL "${qemu_pids[@]}" 2>/dev/null || true
	qemu_pids=()
}
