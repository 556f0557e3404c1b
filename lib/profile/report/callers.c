/* SPDX-License-Identifier: MIT */
#include "profile/report/callers.h"

#include "profile/perf_map.h"

#include <stdlib.h>

/* Each name is the start of a module's or of a function's. The first row that matches decides. */
static const struct {
	enum owner owner;
	const char *modules[5];
	const char *functions[18];
} owners[] = {
	/* clang-format off */
	{ OWNER_ECOTLB, { "libecotlb" }, { 0 } },
	{ OWNER_LIBC, { "libc.so.", "libc-2.", "libpthread" }, { 0 } },
	{ OWNER_LINKER, { "ld-" }, { 0 } },
	{ OWNER_RUST_JEMALLOC, { 0 }, { "_rjem_" } },
	{ OWNER_JEMALLOC, { "libjemalloc" }, { "je_", "pac_decay", "extent_dalloc_wrapper" } },
	{ OWNER_MIMALLOC, { "libmimalloc" }, { "mi_free", "_mi_", "mi_os_", "mi_segment_" } },
	{ OWNER_TCMALLOC, { "libtcmalloc" }, { "tcmalloc::", "TCMalloc", "tc_free", "tc_delete" } },
	{ OWNER_MALLOC, { 0 }, { "__free", "__libc_free", "cfree", "_int_free", "munmap_chunk" } },
	{ OWNER_GO, { 0 }, { "runtime.", "runtime/", "internal/runtime/" } },
	{ OWNER_WASMTIME, { "wasmtime", "libwasmtime", "_libwasmtime" }, { "wasmtime", "<wasmtime" } },
	{ OWNER_WRAPPER, { "libstdc++", "libc++", "libgcc_s", "libstd-" },
	  { "operator delete", "operator new", "std::", "void std::", "__gnu_cxx::", "alloc::",
	    "<alloc::", "core::", "__rust_", "__rdl_", "syscall.", "golang.org/x/sys/", "PyMem_",
	    "_PyMem_", "PyObject_Free", "_PyObject_Free", "rustix::" } },
	/* clang-format on */
};

/* Parts of functions' names. */
static const struct {
	enum purpose purpose;
	const char *part;
} purposes[] = {
	{ FOR_TRIM, "malloc_trim" },	  { FOR_PURGE, "mallctl" },
	{ FOR_PURGE, "mi_collect" },	  { FOR_PURGE, "mi_heap_collect" },
	{ FOR_PURGE, "ReleaseToSystem" }, { FOR_PURGE, "ReleaseFreeMemory" },
	{ FOR_PURGE, "ctl_byname" },	  { FOR_PURGE, "ctl_bymib" },
	{ FOR_ZEROS, "calloc" },	  { FOR_ZEROS, "alloc_zeroed" },
};

/* In a perf map, these mark a runtime's own code. */
static const char *const generated_wrappers[] = {
	"Interpreter", "StubRoutines",	   "call_stub", " java.",   " jdk.", " sun.",
	"Builtin:",    "BytecodeHandler:", " node:",	"[System.", "stub<", NULL
};

static const struct {
	const char *modules[3];
	const char *flag; /* a command that has it needs no hint */
	const char *hint;
} runtimes[] = {
	{ { "libjvm" },
	  "-XX:+DumpPerfMapAtExit",
	  "To name Java's frames, run java with -XX:+UnlockDiagnosticVMOptions "
	  "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer" },
	{ { "node", "libnode" },
	  "--interpreted-frames-native-stack",
	  "To name JavaScript's frames, run node with --perf-basic-prof "
	  "--interpreted-frames-native-stack" },
	{ { "libcoreclr" },
	  "DOTNET_PerfMapEnabled=1",
	  "To name .NET's frames, set DOTNET_PerfMapEnabled=1" },
	{ { "python3", "libpython3" },
	  NULL, /* an older Python ignores the flag */
	  "To name Python's frames, run Python 3.12 or later with -X perf" },
};

struct place_in_source {
	const char *module, *function, *inlined, *file;
	uint64_t line;

	uint32_t frame;
};

static bool starts_with_any(const char *text, const char *const *starts)
{
	for (; text && *starts; starts++) {
		if (!strncmp(text, *starts, strlen(*starts)))
			return true;
	}
	return false;
}

static bool is_pythons_own(const char *function)
{
	return function && strstr(function, "py::") &&
	       (strstr(function, ":<frozen ") || strstr(function, "/lib/python3.") ||
		strstr(function, "/lib64/python3.")) &&
	       !strstr(function, "-packages/");
}

static enum owner owner_of_generated(const struct frame *frame)
{
	if (is_pythons_own(frame->function))
		return OWNER_WRAPPER;
	for (const char *const *mark = generated_wrappers; frame->function && *mark; mark++) {
		if (strstr(frame->function, *mark))
			return OWNER_WRAPPER;
	}
	return frame->function ? OWNER_USER : OWNER_WRAPPER;
}

static enum purpose purpose_of(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(purposes) && function; i++) {
		if (strstr(function, purposes[i].part))
			return purposes[i].purpose;
	}
	return FOR_FREE;
}

/* musl has no unwinding rules, so a stack ends at the caller of its system call. */
static bool is_musls_malloc(const struct frame *frame)
{
	return frame->musl && (!frame->function || !strncmp(frame->function, "__libc_", 7) ||
			       !strcmp(frame->function, "nontrivial_free") ||
			       !strcmp(frame->function, "free_group"));
}

static struct frame_role role_of(const struct frame *frame, const char *command)
{
	const char *module = frame->module ? basename(frame->module) : NULL;
	struct frame_role role = { .owner = OWNER_USER, .purpose = purpose_of(frame->function) };

	if (!module || frame_is_generated(frame))
		return (struct frame_role){ .owner = owner_of_generated(frame) };
	if (is_musls_malloc(frame))
		role.owner = OWNER_MUSL;
	for (size_t i = 0; i < ARRAY_SIZE(owners) && !role.owner; i++) {
		if (starts_with_any(module, owners[i].modules) ||
		    starts_with_any(frame->function, owners[i].functions))
			role.owner = owners[i].owner;
	}
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		if (starts_with_any(module, runtimes[i].modules) &&
		    !(runtimes[i].flag && strstr(command, runtimes[i].flag)))
			role.perf_map_hint = runtimes[i].hint;
	}
	return role;
}

/* A compiler makes several calls of one line, and a runtime compiles a function several times. */
static uint32_t first_alike(struct vec *seen, const struct frame *frame, uint32_t id)
{
	bool generated = frame_is_generated(frame);
	struct place_in_source *place;

	if (!frame->function || !(generated || frame->file))
		return id;
	place = vec_get(seen, &(struct place_in_source){ generated ? NULL : frame->module,
							 frame->function, frame->inlined,
							 frame->file, frame->line, id });
	place->frame = place->frame ?: id;
	return place->frame;
}

struct frame_role *frame_roles(const struct recording *recording)
{
	struct frame_role *roles = must_have(calloc(recording->frames.count + 1, sizeof(*roles)));
	struct vec seen = VEC_OF(struct place_in_source, frame);

	for (uint32_t id = 0; id <= recording->frames.count; id++) {
		const struct frame *frame = vec_at(&recording->frames, id);

		roles[id] = role_of(frame, recording->about.command ?: "");
		roles[id].same_as = first_alike(&seen, frame, id);
	}
	vec_free(&seen);
	return roles;
}

unsigned stack_frames(const struct recording *recording, uint64_t node, uint32_t frames[MAX_STACK])
{
	unsigned count = 0;

	while (node && count < MAX_STACK) {
		const struct node *at = vec_at(&recording->nodes, node);

		frames[count++] = (uint32_t)at->frame;
		node = at->caller;
	}
	return count;
}

static const struct frame *frame_at(const struct recording *recording, uint64_t id)
{
	return vec_at(&recording->frames, id);
}

/* Without a stack, the site still has its innermost frame and one more. */
static unsigned user_frames(const struct recording *recording, const struct site *site,
			    uint64_t node, uint32_t frames[MAX_STACK])
{
	unsigned count = stack_frames(recording, node, frames), kernel = 0;

	while (kernel < count && frame_at(recording, frames[kernel])->kernel)
		kernel++;
	count -= kernel;
	memmove(frames, frames + kernel, count * sizeof(*frames));
	if (count > 1)
		return count;
	frames[0] = (uint32_t)site->entry;
	frames[1] = (uint32_t)site->frame;
	return 2;
}

/* As the user wrote it: glibc has several names for each function. */
static const char *public_name(struct recording *recording, const char *name)
{
	static const char *const marks[] = { "__GI_", "__libc_", "__", "_rjem_", "je_", "tc_" };

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (!strncmp(name, marks[i], strlen(marks[i])))
			name += strlen(marks[i]);
	}
	return string_table_format(&recording->strings, "%.*s", (int)strcspn(name, "(<"),
				   strcmp(name, "cfree") != 0 ? name : "free");
}

/* Returns the index of the first frame past the wrappers. */
static unsigned skip_wrappers(const struct frame_role *roles, const uint32_t *frames,
			      unsigned first, unsigned count, struct callers *callers)
{
	for (unsigned i = first; i < count; i++) {
		enum owner owner = roles[frames[i]].owner;

		callers->only_libc &= owner == OWNER_LIBC;
		/* ecotlb also starts threads, and that frame is far from any free. */
		if (owner < OWNER_MALLOC || (owner == OWNER_ECOTLB && first < i)) {
			callers->by_wasmtime |= first == i && owner == OWNER_WASMTIME;
			first += first == i && owner != OWNER_USER;
			continue;
		}
		callers->allocator = callers->allocator ?: owner;
		first = i + 1;
	}
	return first;
}

/*
 * A hook of `ecotlb run` that hands on the very call that it was given stands for libc's function.
 * Returns how many frames that takes, or 0 for any other stack.
 */
static unsigned hook_frames(const struct recording *recording, const struct frame_role *roles,
			    const struct site *site, const uint32_t *frames, unsigned count)
{
	unsigned end = roles[frames[0]].owner == OWNER_LIBC;
	const struct frame *hook;

	while (end < count && roles[frames[end]].owner == OWNER_ECOTLB)
		end++;
	if (!end || end == count)
		return 0;
	hook = frame_at(recording, frames[end - 1]);
	if (!hook->function || !hook->module || !strstr(hook->module, "libecotlb-preload.so"))
		return 0;
	return !strcmp(hook->function, cause_names[site->cause]) ||
			       !strcmp(hook->function, "syscall")
		       ? end
		       : 0;
}

struct callers callers_of(struct recording *recording, const struct frame_role *roles,
			  const struct site *site, uint64_t node)
{
	uint32_t frames[MAX_STACK];
	unsigned count = user_frames(recording, site, node, frames);
	unsigned hook = hook_frames(recording, roles, site, frames, count);
	struct callers callers = { .own = roles[site->frame].same_as,
				   .entry = hook ? OWNER_LIBC : roles[frames[0]].owner,
				   .direct = roles[frames[hook ?: 1]].owner,
				   .hooked = hook,
				   .only_libc = node };
	unsigned first = skip_wrappers(roles, frames, hook, count, &callers);
	bool named = false;
	const char *callee;

	for (unsigned i = 0; i < first && i < count; i++)
		callers.purpose = roles[frames[i]].purpose ?: callers.purpose;
	/* No option of the library's applies to a call that is made by its number. */
	if (hook && !strcmp(frame_at(recording, frames[hook - 1])->function, "syscall"))
		callers.entry = OWNER_WRAPPER;
	if (first == count)
		return callers;
	callers.own = roles[frames[first]].same_as;
	callee = frame_at(recording, frames[first])->callee;
	callers.purpose = purpose_of(callee) ?: callers.purpose;
	if (callers.purpose && callee)
		callers.via = public_name(recording, callee);
	for (unsigned i = first; i-- && !callers.via;) {
		const struct frame *frame = frame_at(recording, frames[i]);

		if (roles[frames[i]].owner == OWNER_ECOTLB && callers.allocator == OWNER_ECOTLB)
			callers.via = string_table_add(&recording->strings, "libecotlb");
		else if (frame->function && !frame_is_generated(frame))
			callers.via = public_name(recording, frame->function);
	}
	/* That much is said by the cause. */
	if (callers.via &&
	    (!strcmp(callers.via, cause_names[site->cause]) || site_calls(site, callers.via)))
		callers.via = NULL;
	/* Below a script's or a virtual machine's code, all native code is the runtime's. */
	for (unsigned i = first; i < count; i++) {
		const struct frame *frame = frame_at(recording, frames[i]);

		callers.perf_map_hint = callers.perf_map_hint ?: roles[frames[i]].perf_map_hint;
		if (!frame_is_generated(frame) || !frame->function)
			continue;
		/* A program may be all the library's, as `python3 -m http.server` is. */
		if (!named && is_pythons_own(frame->function))
			callers.own = roles[frames[i]].same_as;
		named = true;
		if (roles[frames[i]].owner == OWNER_USER) {
			callers.own = roles[frames[i]].same_as;
			break;
		}
	}
	if (named)
		callers.perf_map_hint = NULL;
	return callers;
}
