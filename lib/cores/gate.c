/* SPDX-License-Identifier: MIT */
#include "cores/gate.h"
#include "sys/features.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <sys/auxv.h>

#define LABEL(name) ".globl " #name "; .hidden " #name "; " #name ":\n"

/* clang-format off */
__asm__(".text\n"
	LABEL(gate_call)
	"	mov %rdi, %rax; mov %rdx, %r11\n"
	"	mov (%rsi), %rdi; mov 16(%rsi), %rdx; mov 24(%rsi), %r10\n"
	"	mov 32(%rsi), %r8; mov 40(%rsi), %r9; mov 8(%rsi), %rsi\n"
	"	xor %ecx, %ecx\n" /* which `syscall` sets, so it tells whether that ran */
	LABEL(call_check)
	"	cmpl $0, (%r11); jne call_abort\n"
	"	syscall\n"
	LABEL(call_done)
	"	ret\n"
	LABEL(call_abort)
	"	mov $-512, %rax; cmp $1, %rcx; sbb $0, %rax; ret\n"

	LABEL(gate_copy)
	"	mov %rdx, %rcx; rep movsb; jmp access_done\n"
	LABEL(gate_probe_store)
	"	mov $4, %ecx; lock orl $0, (%rdi); xor %ecx, %ecx\n"
	LABEL(access_done)
	"	mov %rcx, %rax; ret\n"

	LABEL(gate_sigreturn)
	"	mov $15, %eax; syscall; ud2\n"

	LABEL(gate_on_stack)
	"	push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; call *%rdi; leave; ret\n");
/* clang-format on */

extern const char call_check[], call_done[], call_abort[], access_done[];

static bool has_fs_base;

/* With SA_RESTART, Linux has moved a call that can be restarted back onto its instruction. */
void gate_interrupt(ucontext_t *context)
{
	greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];

	if (*pc >= (greg_t)call_check && *pc < (greg_t)call_done)
		*pc = (greg_t)call_abort;
}

bool gate_give_up(ucontext_t *context)
{
	greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];

	if (*pc < (greg_t)gate_copy || *pc >= (greg_t)access_done)
		return false;
	*pc = (greg_t)access_done;
	return true;
}

void gate_init(void)
{
	has_fs_base = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE && os_feature_allowed(OS_FS_BASE);
}

uintptr_t gate_swap_tls(uintptr_t tls)
{
	uintptr_t old = 0;

	if (has_fs_base) {
		__asm__ volatile("rdfsbase %0; wrfsbase %1" : "=&r"(old) : "r"(tls) : "memory");
	} else {
		os_syscall(SYS_arch_prctl, ARCH_GET_FS, &old);
		os_syscall(SYS_arch_prctl, ARCH_SET_FS, tls);
	}
	return old;
}
