/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/proc.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "util/log.h"
#include "util/privilege.h"

enum {
	DEFAULT_MAX_MAP_COUNT = 65530
};

size_t keel_proc_number(const char *path, const char *label, size_t fallback)
{
	FILE *file = fopen(path, "re");
	size_t number = fallback;
	char line[128];

	if (!file)
		return number;
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, label, strlen(label)))
			number = strtoull(line + strlen(label), NULL, 10);
	}
	fclose(file);
	return number;
}

size_t keel_mapping_count(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	int c;

	if (!maps)
		return 0;
	while ((c = getc_unlocked(maps)) != EOF)
		count += c == '\n';
	fclose(maps);
	return count;
}

size_t keel_mapping_limit(void)
{
	return keel_proc_number("/proc/sys/vm/max_map_count", "", DEFAULT_MAX_MAP_COUNT);
}

size_t keel_memlock_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    keel_may_lock_beyond(limit.rlim_cur))
		return SIZE_MAX;
	return limit.rlim_cur;
}

const char *keel_descriptor_advice(int error)
{
	if (error == -EMFILE)
		return "; the process has no descriptor left: raise `ulimit -n`";
	return error == -ENFILE ? "; the host has no descriptor left: raise fs.file-max" : "";
}

int keel_explain_descriptor(const char *purpose)
{
	int error = keel_errno();

	keel_warn(CORE, "cannot set up a descriptor for %s: %s%s", purpose, fi_strerror(-error),
		  error == -ENOSPC ? "; raise fs.epoll.max_user_watches"
				   : keel_descriptor_advice(error));
	return error;
}
