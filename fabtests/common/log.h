/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading what keel logs. */
#ifndef FABTESTS_LOG_H
#define FABTESTS_LOG_H

/* Diverts warnings from stderr. It must come before the test's first libfabric call. */
void log_capture(void);
/* How many of keel's log lines so far contain the text. */
int log_count(const char *text);

#endif
