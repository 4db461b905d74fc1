/* SPDX-License-Identifier: BSD-2-Clause */
/* Which port a job that is started in this environment gets, and why not the others. */
#include "checks.h"
#include "names.h"

static struct topic about(const struct fi_keel_choice *choice, const char *check)
{
	return (struct topic){ check, choice->device, choice->port };
}

static double gigabits(const struct fi_keel_choice *choice)
{
	return (double)choice->speed / 1e9;
}

static bool ties_with(const struct fi_keel_choice *choice, const struct fi_keel_choice *first)
{
	return choice->offer == FI_KEEL_OFFERED && choice->speed == first->speed &&
	       choice->link == first->link;
}

static const char *why_first(const struct machine *machine)
{
	const struct fi_keel_choice *first = machine->choices;

	if (machine->choice_count == 1)
		return "it is the only port with an address";
	if (ties_with(first + 1, first))
		return first[1].distance > first->distance
			       ? "it is the nearest to this process of the fastest ports"
			       : "it is one of the fastest and nearest ports, which a host's ranks "
				 "take in turn";
	for (size_t i = 1; i < machine->choice_count; i++) {
		if (first[i].speed < first->speed)
			continue;
		return first[i].offer == FI_KEEL_OFFER_NOT_NAMED
			       ? "it is the fastest port that FI_KEEL_INTERFACES names"
			       : "no other port that keel can offer is faster";
	}
	return "it is the fastest port that is up";
}

static const char *why_not(const struct fi_keel_choice *choice)
{
	switch (choice->offer) {
	case FI_KEEL_OFFER_OTHER_SUBNET:
		return "it is on a separate subnet with the same prefix";
	case FI_KEEL_OFFER_OTHER_FAMILY:
		return "it has no address of the same family";
	case FI_KEEL_OFFER_OTHER_LINK:
		return "it has another kind of link";
	case FI_KEEL_OFFER_SLOWER:
		return "it is slower";
	case FI_KEEL_OFFER_LINK_LOCAL:
		return "it has only a link-local address";
	case FI_KEEL_OFFER_NOT_NAMED:
		return "FI_KEEL_INTERFACES does not name it";
	default:
		return "FI_LOG_LEVEL=info gives the reason";
	}
}

static void report_namespace(struct report *report, const struct fi_keel_choice *choice,
			     enum level level)
{
	report_finding(report, about(choice, "af_ib"), level,
		       "the port has only an AF_IB address, and Linux accepts connections to those "
		       "only in the first network namespace, which this is not");
	report_remedy(report, "run in the host's network namespace, or give this one an IPoIB "
			      "interface with an address");
}

static void report_other(struct report *report, const struct fi_keel_choice *choice)
{
	const char *spare = choice->flags & FI_KEEL_CHOICE_SPARE
				    ? "traffic can fail over to it"
				    : "traffic does not fail over to it";

	if (choice->offer == FI_KEEL_OFFERED) {
		report_finding(report, about(choice, "choice"), LEVEL_OK,
			       "it is offered too (%g Gb/s), at %s; %s", gigabits(choice),
			       address_text(&choice->address).text, spare);
		return;
	}
	report_finding(report, about(choice, "choice"), LEVEL_NOTE,
		       "it is not offered (%g Gb/s): %s; %s", gigabits(choice), why_not(choice),
		       spare);
	if (choice->offer == FI_KEEL_OFFER_OTHER_SUBNET)
		report_remedy(report,
			      "to use both subnets, give each manager a subnet_prefix of its "
			      "own; to use only this one, set FI_KEEL_INTERFACES");
}

void check_choice(struct report *report, const struct machine *machine)
{
	const struct fi_keel_choice *first = machine_first_choice(machine);

	if (first)
		report_finding(report, about(first, "choice"), LEVEL_OK,
			       "a job gets this port (%s, %g Gb/s), at %s on %s: %s",
			       link_name(first->link), gigabits(first),
			       address_text(&first->address).text, first->fabric,
			       why_first(machine));
	for (size_t i = first != NULL; i < machine->choice_count; i++) {
		const struct fi_keel_choice *choice = &machine->choices[i];

		if (choice->offer == FI_KEEL_OFFER_NAMESPACE)
			report_namespace(report, choice, first ? LEVEL_WARNING : LEVEL_ERROR);
		else if (choice->offer != FI_KEEL_OFFER_DOWN)
			report_other(report, choice);
	}
}

static void write_port(struct json *json, const struct fi_keel_choice *choice)
{
	json_open(json, NULL, '{');
	json_string(json, "device", choice->device);
	json_number(json, "port", choice->port);
	json_string(json, "offer", offer_name(choice->offer));
	json_bool(json, "spare", choice->flags & FI_KEEL_CHOICE_SPARE);
	json_string(json, "link", link_name(choice->link));
	json_number_or_null(json, "speed", choice->speed, choice->speed);
	json_string(json, "interface", choice->interface);
	json_string(json, "address", address_text(&choice->address).text);
	json_string(json, "fabric", choice->fabric);
	json_number_or_null(json, "pkey", choice->pkey, choice->pkey);
	json_close(json, '}');
}

void write_choice(struct json *json, const struct machine *machine)
{
	const struct fi_keel_choice *first = machine_first_choice(machine);

	json_open(json, "choice", '{');
	json_string(json, "device", first ? first->device : NULL);
	json_number_or_null(json, "port", first, first ? first->port : 0);
	json_string(json, "reason", first ? why_first(machine) : NULL);
	json_open(json, "ports", '[');
	for (size_t i = 0; i < machine->choice_count; i++)
		write_port(json, &machine->choices[i]);
	json_close(json, ']');
	json_close(json, '}');
}
