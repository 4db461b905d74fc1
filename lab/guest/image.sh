# SPDX-License-Identifier: BSD-2-Clause
# The guest's kernel and initial RAM disk, made from Debian's kernel package without installing it.
# Sourced by `run`.
# shellcheck shell=bash disable=SC2154 # variables are shared with `run`

# rxe and siw ask the crypto layer for their CRCs at run time, so depmod does not know that they need
# them. tcp_diag lets `ss -K` reset siw's connections.
readonly IMAGE_MODULES=(virtio_pci 9pnet_virtio 9p overlay virtio_net crc32_generic rdma_rxe rdma_ucm
	veth sch_netem sch_prio cls_u32 crc32c_generic libcrc32c tcp_diag)

# Prints the name of the 6.12 kernel's package, or else that of the release's default kernel.
image_find_package() {
	local meta

	for meta in "linux-image-6.12-$debian_arch" "linux-image-$debian_arch"; do
		LC_ALL=C apt-cache depends "$meta" 2>/dev/null |
			awk '$1 == "Depends:" && $2 ~ /^linux-image-[0-9]/ && !found++ { print $2 }
			     END { exit !found }' && return
	done
	return 1
}

# Numbers the modules in the order in which they must be loaded.
image_copy_modules() { # KERNEL_TREE VERSION DESTINATION
	local name module target n=100

	depmod -b "$1" "$2"
	for name in "${IMAGE_MODULES[@]}"; do
		modprobe -C /dev/null -d "$1" -S "$2" --show-depends "$name" ||
			[[ $name == *crc32* ]] || die "Linux $2 has no module $name"
	done >"$1/load-order"

	while read -r module; do
		target=$3/$((n++))-$(basename "${module%.xz}")
		xz --decompress --stdout --force "$module" >"$target"
	done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' "$1/load-order")
}

image_download() { # PACKAGE...
	apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" >&2 ||
		die "cannot download $*; run \`apt-get update\`"
}

image_build() (
	PATH=$PATH:/usr/sbin:/sbin
	for tool in apt-get dpkg-deb depmod xz cpio busybox; do
		command -v "$tool" >/dev/null ||
			die "$tool is missing; the lab needs Debian, with busybox-static, cpio, kmod and xz-utils"
	done
	! ldd "$(command -v busybox)" &>/dev/null || die "busybox is not static; install busybox-static"

	work=$(mktemp -d "$image.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work" || exit
	mkdir -p image tree/{bin,dev,modules}
	busybox=$(command -v busybox)
	if [[ $arch ]]; then
		foreign_use_apt "$work/apt"
		foreign_unpack "$work/apt" image/root
		busybox=image/root/bin/busybox
	fi
	package=$(image_find_package) || die "apt knows no Debian kernel; run \`apt-get update\`"
	version=${package#linux-image-}
	echo "lab/guest: unpacking $package into $image" >&2
	image_download "$package"
	dpkg-deb --extract ./*.deb kernel
	[[ -e kernel/lib ]] || ln -s usr/lib kernel/lib

	image_copy_modules "$work/kernel" "$version" tree/modules
	cp "$busybox" tree/bin
	(cd tree && find . | cpio --quiet -o -H newc -R 0:0) >image/base.cpio
	cp "kernel/boot/vmlinuz-$version" image/vmlinuz
	echo "$version" >image/version
	dpkg-deb --field ./*.deb Version >image/revision
	mv image "$image"
)

# Sets `image` to a folder in the cache, which is filled on first use.
image_prepare() {
	image=$cache/guest-$debian_arch-$(cksum <<<"${IMAGE_MODULES[*]}${arch:+${FOREIGN_PACKAGES[*]}}" | cut -d' ' -f1)
	[[ ! -d $image ]] || return 0
	mkdir -p "$cache"
	{
		flock 9
		[[ -d $image ]] || image_build
	} 9>"$cache/guest.lock"
}

# The kernel unpacks archives one after another, so `init` can change without a new download.
image_write_initrd() { # FILE
	{
		cat "$image/base.cpio"
		[[ $device != siw ]] || cat "$image/siw.cpio"
		(cd "$lab" && cpio --quiet -o -H newc -R 0:0 <<<init)
	} >"$1"
}
