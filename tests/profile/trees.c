/* SPDX-License-Identifier: MIT */
/* Builds and drops lists of small blocks. With OWN_MALLOC, it is linked with another allocator. */
#include <stdlib.h>
#include <string.h>

#define NODES 4000
#define NODE_BYTES 500

#ifdef OWN_MALLOC
static char arena[NODES][NODE_BYTES];
static size_t used;

void *malloc(size_t size)
{
	return size <= NODE_BYTES && used < NODES ? arena[used++] : NULL;
}

void free(void *block)
{
	used -= block != NULL;
}
#endif

int main(void)
{
	static char *volatile nodes[NODES];

	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < NODES; i++) {
			if (!(nodes[i] = malloc(NODE_BYTES)))
				return 1;
			memset(nodes[i], 1, NODE_BYTES);
		}
		for (int i = NODES; i--;)
			free(nodes[i]);
	}
	return 0;
}
