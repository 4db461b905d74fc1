/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>

#include "util/compiler.h"
#include "util/settings.h"

struct reading {
	const char *text;
	uint64_t value;
};

static void expect_readings(bool (*parse)(const char *, uint64_t *), const struct reading *readings,
			    size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value = 77;

		cr_expect(parse(readings[i].text, &value), "\"%s\" is refused", readings[i].text);
		cr_expect_eq(value, readings[i].value, "\"%s\" is misread", readings[i].text);
	}
}

Test(settings, sizes_are_read_as_people_type_them)
{
	static const struct reading readings[] = {
		{ "0", 0 },	    { "4096", 4096 },	   { "64k", 65536 }, { "64K", 65536 },
		{ "64KiB", 65536 }, { " 64 kB ", 65536 },  { "1.5k", 1536 }, { "2M", 2097152 },
		{ "010", 10 },	    { "0.1G", 107374182 },
	};

	expect_readings(keel_parse_size, readings, KEEL_ARRAY_SIZE(readings));
}

Test(settings, times_are_seconds_unless_they_say_otherwise)
{
	static const struct reading readings[] = {
		{ "60", 60000000 },
		{ "0.5", 500000 },
		{ "250ms", 250000 },
		{ "2 min", 120000000 },
	};

	expect_readings(keel_parse_duration, readings, KEEL_ARRAY_SIZE(readings));
}

Test(settings, switches_take_the_usual_words)
{
	static const struct reading readings[] = {
		{ "1", 1 }, { "yes", 1 }, { "TRUE", 1 }, { " On ", 1 }, { "0", 0 }, { "No", 0 },
	};

	expect_readings(keel_parse_switch, readings, KEEL_ARRAY_SIZE(readings));
}

Test(settings, numbers_take_hexadecimal_and_some_take_auto)
{
	static const struct reading readings[] = {
		{ "106", 106 },
		{ " 0x6A ", 106 },
		{ "0", 0 },
		{ "Auto", KEEL_AUTO },
	};
	static const char *const wrong[] = { "", "0x", "0xg", "-1", "1k", "1.5", "auto" };
	uint64_t value = 77;

	expect_readings(keel_parse_number_or_auto, readings, KEEL_ARRAY_SIZE(readings));
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(wrong); i++)
		cr_expect(!keel_parse_number(wrong[i], &value), "\"%s\" is taken", wrong[i]);
	cr_expect_eq(value, 77);
}

Test(settings, what_is_not_a_size_is_never_read_as_one)
{
	static const char *const texts[] = { "",
					     "k",
					     "-1",
					     "many",
					     "64q",
					     "1 2",
					     "1.2.3",
					     "0.5",
					     "0x10",
					     "99999999999999999999",
					     "17179869184g" };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(texts); i++) {
		uint64_t value = 77;

		cr_expect(!keel_parse_size(texts[i], &value), "\"%s\" is taken", texts[i]);
		cr_expect_eq(value, 77);
	}
}
