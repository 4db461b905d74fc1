/* SPDX-License-Identifier: BSD-2-Clause */
#include "remote.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "owned.h"

struct remote remote_fork(void (*run)(struct remote *parent))
{
	struct remote remote = { 0 };
	int ends[2];

	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	remote.pid = fork();
	require(remote.pid >= 0);
	remote.channel = ends[!remote.pid];
	close(ends[!!remote.pid]);
	if (remote.pid)
		return remote;

	/* A test that fails or times out must not leave a stopped process behind. */
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	run(&remote);
	release_all();
	_exit(0);
}

struct name remote_introduce(struct remote *remote, struct node *node)
{
	struct name name = name_of(&node->ep->fid);

	require_eq(write(remote->channel, &name, sizeof(name)), sizeof(name));
	require_eq(read(remote->channel, &name, sizeof(name)), sizeof(name));
	node_learn(node, name);
	return name;
}

struct node *remote_meet(struct remote *remote)
{
	struct node *node = node_open(
		&(struct config){ .type = FI_EP_RDM, .caps = FI_RMA | FI_ATOMIC | FI_FENCE });

	remote_introduce(remote, node);
	return node;
}

void remote_notify(struct remote *remote)
{
	require_eq(write(remote->channel, "", 1), 1);
}

void remote_await(struct remote *remote)
{
	char byte;

	require_eq(read(remote->channel, &byte, 1), 1);
}

void remote_freeze(struct remote *remote)
{
	long (*control)(const char *) = dlsym(RTLD_DEFAULT, "keel_sim_control");
	char command[32];
	int status;

	/* A process that is stopped inside the simulator would stop all the others. */
	snprintf(command, sizeof(command), "stop %d", (int)remote->pid);
	must(control ? control(command) : kill(remote->pid, SIGSTOP));
	require_eq(waitpid(remote->pid, &status, WUNTRACED), remote->pid);
	require(WIFSTOPPED(status));
}

void remote_thaw(struct remote *remote)
{
	must(kill(remote->pid, SIGCONT));
}

void remote_kill(struct remote *remote)
{
	must(kill(remote->pid, SIGKILL));
	require_eq(waitpid(remote->pid, NULL, 0), remote->pid);
	close(remote->channel);
}

void remote_join(struct remote *remote)
{
	int child_status;

	wait_until(waitpid(remote->pid, &child_status, WNOHANG) == remote->pid);
	must(child_status);
	close(remote->channel);
}
