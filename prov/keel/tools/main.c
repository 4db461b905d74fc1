/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl's command line. */
#include "config.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "json.h"
#include "util.h"

#define LONGEST_TIMEOUT 1e9

static const char help[] =
	"Usage: keelctl [OPTION]... COMMAND\n"
	"Explains this machine as keel, the libfabric provider, sees it.\n"
	"\n"
	"Commands:\n"
	"  devices   list the RDMA ports, and what keel chose for each\n"
	"  watch     print a line for each change of a port or device, as it comes\n"
	"  doctor    say why keel would or would not work here, and try a transfer\n"
	"  ping HOST                check every rail to a host, and measure it\n"
	"  ping --listen [ADDRESS]  be that host, for one client\n"
	"\n"
	"Options, before or after the command:\n"
	"  --json              print JSON; for watch, one object a line\n"
	"  --count N           watch: end after N entries\n"
	"  --timeout SECONDS   watch: end after that long\n"
	"                      doctor: the time allowed for each port's transfers (20)\n"
	"                      ping: the time allowed for each step (10)\n"
	"                      ping --listen: how long to wait for the client (120)\n"
	"  --port N            ping: the TCP port on which the two agree what to do (18520)\n"
	"  -h, --help          print this help\n"
	"  -V, --version       print the version\n"
	"\n"
	"Exit status:\n"
	"  0  success\n"
	"  1  devices: none can be used; watch: the timeout came before the count;\n"
	"     doctor and ping: it found an error\n"
	"  2  the command line is wrong\n"
	"  3  keel could not be loaded or asked, or the output could not be written\n";

static const struct command {
	const char *name;
	int (*run)(const struct options *options);
	bool takes_count, takes_timeout, takes_host;
} commands[] = {
	{ "devices", run_devices, false, false, false },
	{ "watch", run_watch, true, true, false },
	{ "doctor", run_doctor, false, true, false },
	{ "ping", run_ping, false, true, true },
};

struct request {
	struct options options;
	const char *command;
	bool help, version;
};

static bool parse_count(const char *option, const char *text, uint64_t *count)
{
	char *end;

	errno = 0;
	*count = strtoull(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end && !errno && *count)
		return true;
	say("%s takes a whole number from 1, not '%s'", option, text);
	return false;
}

static bool parse_timeout(const char *text, int64_t *ms)
{
	char *end;
	double seconds = strtod(text, &end);

	if (!*end && seconds >= 0.001 && seconds <= LONGEST_TIMEOUT) {
		*ms = (int64_t)(seconds * 1000);
		return true;
	}
	say("--timeout takes seconds, from 0.001 to %.0f, not '%s'", LONGEST_TIMEOUT, text);
	return false;
}

static bool take_word(struct request *request, const char *word)
{
	if (request->options.host) {
		say("unexpected argument '%s'", word);
		return false;
	}
	*(request->command ? &request->options.host : &request->command) = word;
	return true;
}

static bool take_option(struct request *request, int option)
{
	switch (option) {
	case 1:
		return take_word(request, optarg);
	case 'c':
		return parse_count("--count", optarg, &request->options.count);
	case 'p':
		return parse_count("--port", optarg, &request->options.port);
	case 'l':
		request->options.listen = true;
		return true;
	case 't':
		return parse_timeout(optarg, &request->options.timeout_ms);
	case 'j':
		request->options.json = true;
		return true;
	case 'h':
		request->help = true;
		return true;
	case 'V':
		request->version = true;
		return true;
	default: /* getopt has said what is wrong */
		return false;
	}
}

static bool parse(struct request *request, int argc, char **argv)
{
	static const struct option known[] = {
		{ "count", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ "json", no_argument, NULL, 'j' },
		{ "listen", no_argument, NULL, 'l' },
		{ "port", required_argument, NULL, 'p' },
		{ "timeout", required_argument, NULL, 't' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	static char name[] = "keelctl";
	int option;

	argv[0] = name; /* for getopt's messages */
	/* The dash allows options after the command even under POSIXLY_CORRECT. */
	while ((option = getopt_long(argc, argv, "-hV", known, NULL)) != -1) {
		if (!take_option(request, option))
			return false;
	}
	while (optind < argc) {
		if (!take_word(request, argv[optind++]))
			return false;
	}
	return true;
}

static bool takes_options(const struct command *command, const struct options *options)
{
	if (options->count && !command->takes_count)
		say("%s does not take --count", command->name);
	else if (options->timeout_ms && !command->takes_timeout)
		say("%s does not take --timeout", command->name);
	else if (options->host && !command->takes_host)
		say("unexpected argument '%s'", options->host);
	else if ((options->listen || options->port) && !command->takes_host)
		say("%s does not take %s", command->name, options->listen ? "--listen" : "--port");
	else if (command->takes_host && !options->host && !options->listen)
		say("%s needs a host, or --listen", command->name);
	else if (options->port > UINT16_MAX)
		say("--port takes a number up to %d", UINT16_MAX);
	else
		return true;
	return false;
}

static const struct command *choose_command(const struct request *request)
{
	if (!request->command) {
		say("give a command: devices, watch, doctor or ping");
		return NULL;
	}
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (!strcmp(commands[i].name, request->command))
			return takes_options(&commands[i], &request->options) ? &commands[i] : NULL;
	}
	say("unknown command '%s'; the commands are devices, watch, doctor and ping",
	    request->command);
	return NULL;
}

static void print_version(bool as_json)
{
	struct json json = { 0 };
	char library[32];

	snprintf(library, sizeof(library), "%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	if (!as_json) {
		printf("keelctl %s (libfabric %s)\n", PACKAGE_VERSION, library);
		return;
	}
	json_open(&json, NULL, '{');
	json_string(&json, "version", PACKAGE_VERSION);
	json_string(&json, "libfabric", library);
	json_close(&json, '}');
}

static int refuse_usage(void)
{
	fputs("Try 'keelctl --help'.\n", stderr);
	return STATUS_USAGE;
}

static int obey(const struct request *request)
{
	const struct command *command;

	if (request->help) {
		fputs(help, stdout);
		return STATUS_YES;
	}
	if (request->version) {
		print_version(request->options.json);
		return STATUS_YES;
	}
	command = choose_command(request);
	return command ? command->run(&request->options) : refuse_usage();
}

int main(int argc, char **argv)
{
	struct request request = { 0 };
	int status;

	/* A libfabric that is linked with PSM turns these into exit code 1, which means "no". */
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);

	if (!parse(&request, argc, argv))
		return refuse_usage();
	/* With stdout closed, the first device to be opened would get its descriptor. */
	if (fcntl(STDOUT_FILENO, F_GETFD) < 0) {
		say("cannot write the output: it is closed");
		return STATUS_TROUBLE;
	}
	status = obey(&request);
	if (fflush(stdout) || ferror(stdout)) {
		say("cannot write the output");
		return STATUS_TROUBLE;
	}
	return status;
}
