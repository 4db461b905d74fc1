# SPDX-License-Identifier: BSD-2-Clause
# The manual and the documents, against the provider and the tree.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/header.sh"

cd "$KEEL_SOURCE" || exit
readonly PAGES=(README.md NEWS.md CONTRIBUTING.md docs/*.md)

# Each line is a name and its default. fi_info fails unless some provider has a device.
provider_settings() {
	env -u FI_PROVIDER fi_info -e | grep -a -A1 '^# FI_KEEL_' | grep -av '^--$' | paste - - |
		sed -E 's/^# (\w+):.*\(default: (.*)\)$/\1 \2/' | sort
}

manual_settings() {
	sed -nE '/^\.SH ENVIRONMENT/,/^\.SH / s/^\.BR? (FI_KEEL_\w+)( " \(default: (.*)\)")?.*/\1 \3/p' \
		man/fi_keel.7 | sort
}

settings_agree() {
	local settings

	settings=$(provider_settings)
	diff -u --label 'fi_info -e' --label man/fi_keel.7 - <(manual_settings) <<<"$settings"
}

# Fails if it is given any line.
none() { # COMPLAINT
	! sed "s|^|$1: |" | grep .
}

names_exist() {
	local known

	known=$(provider_settings | cut -d ' ' -f 1 && header_names)
	# An upgrade step names the setting that has gone.
	sed '/^\.TH /d; s/\*\*Remove .FI_KEEL_[A-Z_]*.//' "${PAGES[@]}" man/* | grep -oE '\bFI_KEEL_\w+' | sort -u | comm -23 - <(sort <<<"$known") |
		none 'neither a setting nor in the header'
}

quirks_are_explained() {
	local words word

	words=$(grep -oP 'list_if\([^;]*?"\K[a-z-]+' -z prov/keel/src/nic/caps.c | tr '\0' '\n')
	for word in $words; do
		grep -qwF -- "${word//-/\\-}" man/keelctl.1 || fail "man/keelctl.1 lacks $word"
	done
}

# A page's date is no fault on a machine whose clock is behind.
manual_is_clean() {
	type mandoc
	{ mandoc -T lint man/* 2>&1 || true; } | sed '/date in the future/d' | none mandoc
}

anchors() { # PAGE
	# shellcheck disable=SC2016 # these are the fences of Markdown
	sed -nE '/^`{3}/,/^`{3}/d; s/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

dead_links() {
	local page link target

	for page in "${PAGES[@]}"; do
		while read -r link; do
			target=$(dirname "$page")/${link%%#*}
			[[ $link != '#'* ]] || target=$page
			if [[ ! -e $target ]] || [[ $link == *'#'* && $'\n'$(anchors "$target")$'\n' != *$'\n'"${link#*#}"$'\n'* ]]; then
				echo "$link in $page"
			fi
		done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
	done
}

links_lead_somewhere() {
	dead_links | none 'dead link'
}

# A source file may be named by any tail of its path, and a folder by its path from the top.
paths_exist() {
	local tops=(docs examples fabtests include lab man packaging prov scripts) tree paths path

	tree=$(find "$PWD" -maxdepth 1 && find "${tops[@]/#/$PWD/}")
	paths=$(grep -ohP "\`\K(\w[\w./-]*\.(c|h|sh|md|include)|(docs|examples|fabtests|lab|man|packaging|prov|scripts)/[\w./-]+)(?=\`)" "${PAGES[@]}")
	for path in $paths; do
		# These belong to libfabric.
		[[ $path != rdma/* && $path != runfabtests.sh ]] || continue
		[[ -e $path || $tree$'\n' == *"/$path"$'\n'* ]] || echo "$path"
	done | none 'no such file'
}

check docs/settings-and-defaults-agree-with-fi_info settings_agree
check docs/names-exist names_exist
check docs/quirks-are-explained quirks_are_explained
check docs/manual-is-clean manual_is_clean
check docs/links-lead-somewhere links_lead_somewhere
check docs/paths-exist paths_exist
