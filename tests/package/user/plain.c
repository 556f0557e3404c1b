/* SPDX-License-Identifier: MIT */
/* It calls nothing of libecotlb-cores, and must still be linked with it. */
#include <stddef.h>
#include <sys/mman.h>

int main(void)
{
	return munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}
