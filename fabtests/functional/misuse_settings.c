/* SPDX-License-Identifier: BSD-2-Clause */
/* Settings as people type them, rightly and wrongly. The variables are those that keel lists. */
#include <stdio.h>
#include <sys/wait.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/log.h"

#define PREFIX "FI_KEEL_"
#define SPELLINGS 6

static const char *const sizes[SPELLINGS] = {
	"64k", "64K", "64KiB", " 64 kB ", "65536", "0.0625M"
};
static const char *const yeses[SPELLINGS] = { "yes", "TRUE", "On", " y ", "1", "Yes\n" };
static const char *const times[SPELLINGS] = { "2", "2s", "1.5", "500ms", " 1 MIN ", ".5" };
static const char *const numbers[SPELLINGS] = { "3", " 3 ", "03", "0x3", "0X3", "3.0" };
static const char *const lists[SPELLINGS] = { "*", "a,*", "a, *", " a , * ", "a *", "a,,*," };

/* By the words with which a variable's help says what it takes. */
static const char *const *spellings_for(const struct fi_param *param)
{
	static const struct {
		const char *words;
		const char *const *spellings;
	} types[] = { { "Takes a size", sizes },
		      { "Takes yes or no", yeses },
		      { "Takes a time", times },
		      { "Takes a number", numbers },
		      { "Takes a list", lists } };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (strstr(param->help_string, types[i].words))
			return types[i].spellings;
	}
	fail("the help for %s does not say what it takes", param->name);
}

static void for_each_variable(void (*visit)(const struct fi_param *param, const void *arg),
			      const void *arg)
{
	struct fi_param *params;
	int count, own = 0;

	must(fi_getparams(&params, &count));
	for (int i = 0; i < count; i++) {
		if (strncmp(params[i].name, PREFIX, strlen(PREFIX)) != 0)
			continue;
		in_case("%s", params[i].name);
		visit(&params[i], arg);
		own++;
	}
	fi_freeparams(params);
	require(own);
}

static void spell(const struct fi_param *param, const void *index)
{
	must(setenv(param->name, spellings_for(param)[*(const int *)index], 1));
}

static bool is_copied(struct pair pair, size_t len)
{
	uint64_t before = domain_totals(pair.a).bytes_zero_copy;

	exchange(pair.a, pair.b, len);
	return domain_totals(pair.a).bytes_zero_copy == before;
}

static void require_eager_size(struct pair pair, size_t size)
{
	require(is_copied(pair, size));
	require(!is_copied(pair, size + 1));
}

static size_t longest_datagram(void)
{
	return entries_for(hints_for(&(struct config){ .type = FI_EP_DGRAM }))
		->ep_attr->max_msg_size;
}

TEST(settings, each_takes_what_people_type)
{
	size_t without_sums;

	log_capture();
	without_sums = is_offered(FI_EP_DGRAM) ? longest_datagram() : 0;
	for (int i = 0; i < SPELLINGS; i++) {
		for_each_variable(spell, &i);
		in_case("spelling %d", i);
		require(!is_offered(FI_EP_DGRAM) || longest_datagram() < without_sums);
		/* It has been read by now, and would put a utility provider's entries first. */
		must(unsetenv(PREFIX "ALLOW_LAYERING"));
		require_eager_size(open_warm_pair(.type = FI_EP_RDM), 64 * KIB);
		require_eq(log_count("is ignored"), 0);
		/* With several ports, a word that names none is logged as it was cut. */
		require_eq(log_count("INTERFACES names"), log_count("INTERFACES names \"a\""));
		release_all();
	}
}

static void garble(const struct fi_param *param, const void *text)
{
	/* Any word may be an interface's name, so a list can only be too long. */
	if (spellings_for(param) != lists || strlen(text) > UINT8_MAX)
		must(setenv(param->name, text, 1));
}

static void require_one_warning(const struct fi_param *param, const void *text)
{
	const char *allowed = strstr(param->help_string, "Takes ") + strlen("Takes ");
	const char *end = strstr(allowed, ". (default: "), *preset = end + strlen(". (default: ");
	char line[1024];

	snprintf(line, sizeof(line), "%s=\"%s\" is ignored: it takes %.*s; using %.*s", param->name,
		 (const char *)text, (int)(end - allowed), allowed, (int)strcspn(preset, ")"),
		 preset);
	require_eq(log_count(line), getenv(param->name) != NULL);
}

static void run_with_nonsense(const char *text)
{
	static const char *const core[] = { "FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MONITOR" };
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	size_t usual_size = is_copied(pair, EAGER_LIMIT) ? EAGER_LIMIT : INJECT_LIMIT;
	char line[512];

	release_all();
	for_each_variable(garble, text);
	for (size_t i = 0; i < ARRAY_SIZE(core); i++)
		must(setenv(core[i], text, 1));
	pair = open_warm_pair(.type = FI_EP_RDM);
	for_each_variable(require_one_warning, text);
	for (size_t i = 0; i < ARRAY_SIZE(core); i++) {
		in_case("%s", core[i]);
		snprintf(line, sizeof(line), "%s=\"%s\" is ignored: it takes ", core[i], text);
		require_eq(log_count(line), 1);
	}
	in_case("the defaults, with \"%s\"", text);
	require_eager_size(pair, usual_size);
	require(domain_totals(pair.a).cache != FI_KEEL_CACHE_OFF);
	release_all();
}

TEST(settings, nonsense_gets_one_warning_and_the_default)
{
	char endless[UINT8_MAX + 2] = { 0 };
	const char *const texts[] = { "many", "-1", "0q", "0 0",
				      memset(endless, '9', UINT8_MAX + 1) };

	log_capture();
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		/* A variable is warned of once in the life of a process. */
		pid_t child = fork();
		int status;

		if (!child) {
			run_with_nonsense(texts[i]);
			_exit(0);
		}
		in_case("\"%s\"", texts[i]);
		require_eq(waitpid(child, &status, 0), child);
		require_eq(status, 0);
	}
}

static bool caches_with(const char *variable, const char *text)
{
	bool caches;

	must(setenv(variable, text, 1));
	caches = domain_totals(node_open(&(struct config){ .type = FI_EP_RDM })).cache !=
		 FI_KEEL_CACHE_OFF;
	must(unsetenv(variable));
	return caches;
}

TEST(settings, those_of_libfabric_for_the_cache_take_what_people_type)
{
	log_capture();
	require(caches_with("FI_MR_CACHE_MAX_COUNT", "4k"));
	require(caches_with("FI_MR_CACHE_MAX_COUNT", ""));
	require(!caches_with("FI_MR_CACHE_MAX_COUNT", " 0 "));
	require(caches_with("FI_MR_CACHE_MONITOR", "memhooks"));
	require(!caches_with("FI_MR_CACHE_MONITOR", " Disabled "));
	require_eq(log_count("is ignored"), 0);
}

static void choose_extremes(bool high)
{
	static const char *const extremes[][3] = {
		{ PREFIX "EAGER_SIZE", "0", "256k" },	    { PREFIX "INLINE_SIZE", "0", "1k" },
		{ PREFIX "UNEXPECTED_LIMIT", "64k", "4G" }, { PREFIX "CACHE_SIZE", "0", "4G" },
		{ PREFIX "REPEAT_WRITES", "yes", "no" },    { PREFIX "FAILOVER", "no", "yes" },
		{ PREFIX "COPY_SIZE", "0", "1G" },	    { PREFIX "STATS", "no", "yes" },
		{ PREFIX "RELAXED_ORDERING", "no", "yes" }, { PREFIX "RETRY_COUNT", "5", "7" },
		{ PREFIX "ACK_TIMEOUT", "1", "2" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(extremes); i++)
		must(setenv(extremes[i][0], extremes[i][1 + high], 1));
}

static struct pair open_unlike_pair(const struct config *config, bool first_is_high)
{
	struct listener *listener = config->type == FI_EP_MSG ? listener_open(config) : NULL;
	struct pair pair;

	choose_extremes(first_is_high);
	pair.a = listener ? client_connect(listener, NULL, 0) : node_open(config);
	choose_extremes(!first_is_high);
	if (listener)
		return listener_accept(listener, pair.a);
	pair.b = node_open(config);
	node_learn(pair.a, name_of(&pair.b->ep->fid));
	node_learn(pair.b, name_of(&pair.a->ep->fid));
	return pair;
}

TEST(settings, peers_that_differ_in_them_agree_on_connection_parameters)
{
	static const struct config configs[] = { { FI_EP_RDM, .caps = FI_RMA },
						 { FI_EP_MSG, .caps = FI_RMA },
						 { FI_EP_MSG, .caps = FI_RMA | FI_TAGGED } };
	static const size_t lens[] = { 200 * KIB, 1, EAGER_LIMIT, EAGER_LIMIT + 1, 256 * KIB };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(configs); i++) {
		struct pair pair = open_unlike_pair(&configs[i / 2], i % 2);

		for (size_t j = 0; j < ARRAY_SIZE(lens); j++) {
			in_case("pair %zu, %zu bytes", i, lens[j]);
			exchange(pair.a, pair.b, lens[j]);
			exchange(pair.b, pair.a, lens[j]);
		}
		exchange_largest_inject(pair.a, pair.b);
		exchange_largest_inject(pair.b, pair.a);
		write_and_read(pair.a, pair.b, RENDEZVOUS_LEN);
		release_all();
	}
}
