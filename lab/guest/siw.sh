# SPDX-License-Identifier: BSD-2-Clause
# Soft-iWARP's module, which Debian does not ship. It is built from Debian's kernel source package,
# without installing anything. Sourced by `run`.
# shellcheck shell=bash disable=SC2154 # variables are shared with `run`

# The source package holds one archive of 1.5 GB. Given each file's name, tar stops at the last.
siw_unpack_source() { # PACKAGE
	local files=("$1"/drivers/infiniband/sw/siw/{iwarp.h,siw.h,siw_{cm,mem,verbs}.{c,h},siw_{cq,main,qp,qp_rx,qp_tx}.c})

	mkdir source
	dpkg-deb --extract "$1"_*.deb root
	tar -x --occurrence -C source --strip-components=5 "${files[@]}" \
		< <(xz -d -T0 <"root/usr/src/$1.tar.xz") || die "cannot unpack siw from $1"
}

siw_compile() { # VERSION
	local package headers=$PWD/root/usr/src/linux-headers-$1

	for package in linux-{headers,kbuild}-*.deb; do
		dpkg-deb --extract "$package" root
	done
	sed -i "s, /usr/src/, $PWD/root/usr/src/,g" "$headers/Makefile"
	# As one file, because the kernel's headers take longer to compile than the driver.
	(cd source && printf '#include "%s"\n' siw_*.c) >source/siw.c
	echo 'obj-m := siw.o' >source/Kbuild
	env -u MAKEFLAGS make -s -C "$headers" M="$PWD/source" KCFLAGS=-g0 \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2 || die "cannot compile siw for Linux $1"
}

siw_source_package() {
	echo "linux-source-$(cut -d. -f1,2 "$image/version")"
}

# False once Debian has withdrawn the revision that the image was made from.
siw_can_build() {
	apt-cache show "$(siw_source_package)=$(<"$image/revision")" 2>/dev/null | grep '^Filename:' >/dev/null
}

siw_build() (
	version=$(<"$image/version") revision=$(<"$image/revision") source=$(siw_source_package)
	abi=${version%-"$debian_arch"}
	headers=("linux-headers-$version" "linux-headers-$abi-common"
		"$(LC_ALL=C apt-cache depends "linux-headers-$version" | awk '$2 ~ /^linux-kbuild-/ && !found++ { print $2 }')")
	echo "lab/guest: building siw for Linux $revision into $image" >&2

	work=$(mktemp -d "$image.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work" || exit
	image_download "$source=$revision" "${headers[@]/%/=$revision}"
	siw_unpack_source "$source"
	siw_compile "$version"
	mkdir modules
	# It is loaded after the image's own modules.
	cp source/siw.ko modules/999-siw.ko
	cpio --quiet -o -H newc -R 0:0 <<<modules/999-siw.ko >siw.cpio
	mv siw.cpio "$image"
)

# Adds siw.cpio to the image, on first use.
siw_prepare() {
	[[ ! -s $image/siw.cpio ]] || return 0
	{
		flock 9
		[[ ! -s $image/siw.cpio ]] || return 0
		if ! siw_can_build; then
			rm -rf "$image"
			image_build
		fi
		siw_build
	} 9>"$cache/guest.lock"
}
