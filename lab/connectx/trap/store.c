/* SPDX-License-Identifier: BSD-2-Clause */
#include "trap/store.h"

#include <stdbool.h>
#include <string.h>

#if CX_CAN_TRAP

enum {
	/* In the order of VEX's field for them. */
	NO_PREFIX,
	PREFIX_66,
	PREFIX_F3,
	PREFIX_F2,
	/* Where XSAVE puts the upper halves of the YMM registers. */
	YMM_OFFSET = 576,
	XMM_SIZE = 16,
};

struct instruction {
	const uint8_t *next;
	unsigned int prefix, opcode; /* with 0x0f00 if it is escaped */
	unsigned int source;
	bool wide_integer, wide_vector;
};

static void decode_vex(struct instruction *in)
{
	bool is_long = in->next[0] == 0xc4;
	uint8_t first = in->next[1], last = in->next[1 + is_long];

	in->source = first & 0x80 ? 0 : 8;
	in->wide_vector = last & 4;
	in->prefix = last & 3;
	in->next += 2 + is_long;
	in->opcode = !is_long || (first & 0x1f) == 1 ? 0x0f00 | *in->next : 0;
	in->next++;
}

static void decode_legacy(struct instruction *in)
{
	/* Assemblers pad with segment prefixes that have no effect. */
	while (*in->next == 0x2e || *in->next == 0x3e)
		in->next++;
	if (*in->next == 0x66)
		in->prefix = PREFIX_66;
	else if (*in->next == 0xf3)
		in->prefix = PREFIX_F3;
	else if (*in->next == 0xf2)
		in->prefix = PREFIX_F2;
	in->next += in->prefix != NO_PREFIX;
	if ((*in->next & 0xf0) == 0x40) {
		in->wide_integer = *in->next & 8;
		in->source = *in->next++ & 4 ? 8 : 0;
	}
	if (*in->next == 0x0f)
		in->opcode = *in->next++ << 8;
	in->opcode |= *in->next++;
}

/* The signal gives the address, so only the source and the operand's length matter. */
static void decode_operands(struct instruction *in)
{
	uint8_t modrm = *in->next++, mode = modrm >> 6, base = modrm & 7;

	in->source |= modrm >> 3 & 7;
	if (base == 4)
		base = *in->next++ & 7;
	if (mode == 1)
		in->next += 1;
	else if (mode == 2 || base == 5)
		in->next += 4;
}

static size_t read_integer(const struct instruction *in, const mcontext_t *machine, uint8_t *data)
{
	static const int registers[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
					 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
					 REG_R12, REG_R13, REG_R14, REG_R15 };

	memcpy(data, &machine->gregs[registers[in->source]], sizeof(uint64_t));
	if (in->wide_integer)
		return sizeof(uint64_t);
	return in->prefix == PREFIX_66 ? sizeof(uint16_t) : sizeof(uint32_t);
}

static size_t read_vector(const struct instruction *in, const mcontext_t *machine, uint8_t *data)
{
	const uint8_t *saved = (const uint8_t *)machine->fpregs;

	memcpy(data, &machine->fpregs->_xmm[in->source], XMM_SIZE);
	if (!in->wide_vector)
		return XMM_SIZE;
	memcpy(data + XMM_SIZE, saved + YMM_OFFSET + in->source * XMM_SIZE, XMM_SIZE);
	return CX_WIDEST_STORE;
}

static size_t read_source(const struct instruction *in, const mcontext_t *machine, uint8_t *data)
{
	switch (in->opcode) {
	case 0x89:   /* mov */
	case 0x0fc3: /* movnti */
		return read_integer(in, machine, data);
	case 0x0f11: /* movups, movupd */
	case 0x0f29: /* movaps, movapd */
	case 0x0f2b: /* movntps, movntpd */
		return in->prefix <= PREFIX_66 ? read_vector(in, machine, data) : 0;
	case 0x0f7f: /* movdqa, movdqu */
	case 0x0fe7: /* movntdq */
		return in->prefix != NO_PREFIX ? read_vector(in, machine, data) : 0;
	case 0x0f13: /* movlps, movlpd */
	case 0x0fd6: /* movq */
		read_vector(in, machine, data);
		return sizeof(uint64_t);
	default:
		return 0;
	}
}

size_t cx_store_emulate(ucontext_t *context, uint8_t data[CX_WIDEST_STORE])
{
	mcontext_t *machine = &context->uc_mcontext;
	struct instruction in = { .next = (const uint8_t *)machine->gregs[REG_RIP] };
	size_t size;

	if (*in.next == 0xc4 || *in.next == 0xc5)
		decode_vex(&in);
	else
		decode_legacy(&in);
	decode_operands(&in);
	size = read_source(&in, machine, data);
	if (size)
		machine->gregs[REG_RIP] = (greg_t)in.next;
	return size;
}

#else

size_t cx_store_emulate(ucontext_t *context, uint8_t data[CX_WIDEST_STORE])
{
	return 0;
}

#endif
