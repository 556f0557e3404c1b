/* SPDX-License-Identifier: MIT */
#include "cores/frame.h"
#include "cores/user.h"

#define RED_ZONE 128
#define MIN_STACK 2048
#define FLAGS_TRAP_AND_DIRECTION 0x500
/* In the 512 bytes that FXSAVE stores, Linux notes the size of the whole state at this word. */
#define STATE_MAGIC_AT 116
#define STATE_MAGIC 0x46505853

struct frame {
	uintptr_t restorer;
	uint64_t flags;
	uintptr_t link;
	stack_t stack;
	mcontext_t registers;
	uint64_t mask;
	siginfo_t info;
};

stack_t frame_stack = { .ss_flags = SS_DISABLE };

static bool is_on_stack(uintptr_t pointer)
{
	return !(frame_stack.ss_flags & STACK_AUTODISARM) &&
	       pointer - 1 - (uintptr_t)frame_stack.ss_sp < frame_stack.ss_size;
}

static size_t size_of_state(const void *state)
{
	const uint32_t *words = state;

	return !state ? 0 : words[STATE_MAGIC_AT] == STATE_MAGIC ? words[STATE_MAGIC_AT + 1] : 512;
}

bool frame_push(ucontext_t *context, const struct action *action, const siginfo_t *info,
		uint64_t mask)
{
	greg_t *registers = context->uc_mcontext.gregs;
	const void *state = context->uc_mcontext.fpregs;
	struct frame frame = { action->restorer,
			       context->uc_flags,
			       0,
			       frame_stack,
			       context->uc_mcontext,
			       mask,
			       *info };
	uintptr_t top = registers[REG_RSP] - RED_ZONE, at;
	bool switches = action->flags & SA_ONSTACK && frame_stack.ss_size && !is_on_stack(top);

	if (switches)
		top = (uintptr_t)frame_stack.ss_sp + frame_stack.ss_size;
	top = (top - size_of_state(state)) & -64;
	at = ((top - sizeof(frame)) & -16) - sizeof(uintptr_t);
	frame.registers.fpregs = state ? (void *)top : NULL;
	if ((switches && at < (uintptr_t)frame_stack.ss_sp) ||
	    !user_write(top, state, size_of_state(state)) || !user_write(at, &frame, sizeof(frame)))
		return false;
	if (frame_stack.ss_flags & STACK_AUTODISARM)
		frame_stack = (stack_t){ .ss_flags = SS_DISABLE };
	registers[REG_RSP] = (greg_t)at;
	registers[REG_RIP] = (greg_t)action->handler;
	registers[REG_RDI] = info->si_signo;
	registers[REG_RSI] = (greg_t)at + (greg_t)offsetof(struct frame, info);
	registers[REG_RDX] = (greg_t)at + (greg_t)offsetof(struct frame, flags);
	registers[REG_RAX] = 0;
	registers[REG_EFL] &= ~FLAGS_TRAP_AND_DIRECTION;
	/* Linux then resets the floating-point state. */
	context->uc_mcontext.fpregs = NULL;
	return true;
}

bool frame_pop(ucontext_t *context, uint64_t *mask)
{
	void *state = context->uc_mcontext.fpregs;
	struct frame frame;

	if (!user_read(&frame, context->uc_mcontext.gregs[REG_RSP] - sizeof(uintptr_t),
		       sizeof(frame)))
		return false;
	context->uc_mcontext = frame.registers;
	context->uc_mcontext.fpregs = frame.registers.fpregs ? state : NULL;
	*mask = frame.mask;
	if (!is_on_stack(frame.registers.gregs[REG_RSP]))
		frame_stack = frame.stack;
	return !frame.registers.fpregs ||
	       user_read(state, (uintptr_t)frame.registers.fpregs, size_of_state(state));
}

long frame_sigaltstack(const struct call *call)
{
	bool on_stack = is_on_stack(call->context->uc_mcontext.gregs[REG_RSP]);
	stack_t old = frame_stack, wanted;

	old.ss_flags |= on_stack ? SS_ONSTACK : 0;
	if (call->arg[0]) {
		if (!user_read(&wanted, call->arg[0], sizeof(wanted)))
			return -EFAULT;
		if (on_stack || wanted.ss_flags & ~(SS_DISABLE | SS_ONSTACK | STACK_AUTODISARM))
			return on_stack ? -EPERM : -EINVAL;
		if (!(wanted.ss_flags & SS_DISABLE) && wanted.ss_size < MIN_STACK)
			return -ENOMEM;
		wanted.ss_flags &= ~SS_ONSTACK;
		frame_stack =
			wanted.ss_flags & SS_DISABLE ? (stack_t){ .ss_flags = SS_DISABLE } : wanted;
	}
	return !call->arg[1] || user_write(call->arg[1], &old, sizeof(old)) ? 0 : -EFAULT;
}
