// SPDX-License-Identifier: MIT
use crate::{check, ffi, start_once};
use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::raw::c_int;
use std::os::unix::io::AsRawFd;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, mem, ptr, slice};

/// Mapped bytes, which are freed lazily. With `WRITABLE` false, they are a view of a file.
#[derive(Debug)]
pub struct Mapping<const WRITABLE: bool = true> {
    start: *mut u8,
    size: usize,
}

// SAFETY: it owns its bytes, as a Box does.
unsafe impl<const WRITABLE: bool> Send for Mapping<WRITABLE> {}
// SAFETY: the same.
unsafe impl<const WRITABLE: bool> Sync for Mapping<WRITABLE> {}

impl<const WRITABLE: bool> Mapping<WRITABLE> {
    fn map(size: usize, prot: c_int, flags: c_int, fd: c_int) -> io::Result<Self> {
        start_once();
        // SAFETY: with no address, it replaces nothing.
        let start = unsafe { ffi::ecotlb_mmap(ptr::null_mut(), size, prot, flags, fd, 0) };
        if start as isize == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start, size })
    }
}

impl Mapping {
    /// Maps `size` bytes of zeros. The size must not be 0.
    pub fn new(size: usize) -> io::Result<Self> {
        let flags = ffi::MAP_PRIVATE | ffi::MAP_ANONYMOUS;
        Self::map(size, ffi::PROT_READ | ffi::PROT_WRITE, flags, -1)
    }
}

impl Mapping<false> {
    /// Maps the whole of a file that is not empty, for reading.
    ///
    /// # Safety
    ///
    /// Nothing may change or shorten the file while its bytes can be reached.
    pub unsafe fn of_file(file: &File) -> io::Result<Self> {
        let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
        Self::map(size, ffi::PROT_READ, ffi::MAP_SHARED, file.as_raw_fd())
    }
}

impl<const WRITABLE: bool> Deref for Mapping<WRITABLE> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are mapped and initialised for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.size) }
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and they are writable and private.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }
}

impl<const WRITABLE: bool> Drop for Mapping<WRITABLE> {
    fn drop(&mut self) {
        // SAFETY: only guards can still reach the bytes, and the library waits for those.
        unsafe { ffi::ecotlb_munmap(self.start, self.size, 0) };
    }
}

/// While it lives, what this thread has loaded from a [`Shared`] stays mapped. Guards nest.
/// One that is leaked holds up every later free.
#[derive(Debug)]
pub struct Guard(PhantomData<*mut u8>);

impl Guard {
    /// Takes the thread's read lock. It excludes nobody.
    #[inline]
    pub fn new() -> io::Result<Self> {
        // SAFETY: it has no preconditions.
        check(unsafe { ffi::ecotlb_read_lock() }).map(|()| Self(PhantomData))
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a guard cannot leave the thread that took the lock.
        unsafe { ffi::ecotlb_read_unlock() };
    }
}

/// Where a [`Shared`]'s bytes are. It is in a mapping of its own, so that guards keep it too.
#[derive(Clone, Copy)]
struct Extent {
    start: *mut u8,
    size: usize,
}

/// A mapping that threads read under a [`Guard`], and that any of them may replace. A store waits
/// only once some 32,000 stores are held up by the guards of other threads.
#[derive(Debug)]
pub struct Shared(AtomicPtr<Extent>);

impl Shared {
    fn publish<const WRITABLE: bool>(mapping: Mapping<WRITABLE>) -> io::Result<*mut Extent> {
        let place = mem::ManuallyDrop::new(Mapping::new(mem::size_of::<Extent>())?);
        let mapping = mem::ManuallyDrop::new(mapping);
        let extent = place.start.cast::<Extent>();
        // SAFETY: the place is large enough, and aligned to a page.
        unsafe {
            extent.write(Extent {
                start: mapping.start,
                size: mapping.size,
            })
        };
        Ok(extent)
    }

    /// The extent must be from `publish`, and out of reach of any later load.
    unsafe fn retire(extent: *mut Extent) {
        // SAFETY: nobody else frees it.
        let Extent { start, size } = unsafe { *extent };
        drop(Mapping::<false> { start, size });
        drop(Mapping::<false> {
            start: extent.cast(),
            size: mem::size_of::<Extent>(),
        });
    }

    /// Shares the mapping, which nobody can write to from now on.
    pub fn new<const WRITABLE: bool>(mapping: Mapping<WRITABLE>) -> io::Result<Self> {
        Ok(Self(AtomicPtr::new(Self::publish(mapping)?)))
    }

    /// The present bytes, which no later store changes.
    #[inline]
    pub fn load<'a>(&'a self, _guard: &'a Guard) -> &'a [u8] {
        // SAFETY: the guard is older than this load, so it keeps the extent and its bytes.
        unsafe {
            let extent = *self.0.load(Ordering::Acquire); // pairs with store()
            slice::from_raw_parts(extent.start, extent.size)
        }
    }

    /// Replaces the bytes. The old ones are freed once the guards of this moment are dropped.
    pub fn store<const WRITABLE: bool>(&self, mapping: Mapping<WRITABLE>) -> io::Result<()> {
        let old = self.0.swap(Self::publish(mapping)?, Ordering::AcqRel);
        // SAFETY: the swap has unlinked it.
        unsafe { Self::retire(old) };
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: nothing can load it any more.
        unsafe { Self::retire(*self.0.get_mut()) };
    }
}
