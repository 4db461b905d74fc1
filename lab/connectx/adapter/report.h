/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the user of a mistake for which a real adapter gives only a syndrome, or nothing. */
#ifndef KEEL_CONNECTX_ADAPTER_REPORT_H
#define KEEL_CONNECTX_ADAPTER_REPORT_H

/* One line, on standard error. */
__attribute__((format(printf, 1, 2))) void cx_report(const char *format, ...);

#endif
