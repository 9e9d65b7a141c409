//! The C library's file functions. The linker prefers these, so the standard library calls them.
//!
//! Each has the signature and the contract of the function that it replaces: its caller vouches
//! that a path is a C string, and that a buffer is as long as it says.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_REMOVEDIR, iovec, mode_t, off64_t, syscall};

use super::disk::{self, Extent};

fn path_of(file: c_int) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{file}")).ok()
}

/// # Safety
/// `name` is a C string.
unsafe fn path_at(folder: c_int, name: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller vouches for it.
    let name = OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes());
    let folder = if folder == AT_FDCWD { std::env::current_dir().ok() } else { path_of(folder) };
    Some(folder?.join(name))
}

fn from_c(returned: c_long) -> io::Result<c_long> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

fn to_c(outcome: io::Result<c_long>) -> c_long {
    outcome.unwrap_or_else(|error| {
        // SAFETY: the C library gives this thread's own `errno`, which lives as long as it does.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        -1
    })
}

/// Makes a system call, as a step if `path` is on the disk.
fn forward(name: &str, path: Option<PathBuf>, call: impl FnOnce(Extent) -> c_long) -> c_long {
    to_c(match disk::holding(path) {
        Some((disk, path)) => disk.change(name, &path, |extent| from_c(call(extent))),
        None => from_c(call(Extent::Whole)),
    })
}

/// Dies as by `kill -9`.
pub fn die() -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(libc::SIGKILL) };
    unreachable!()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: c_int, bytes: *const c_void, length: usize) -> isize {
    forward("write", path_of(file), |extent| {
        // SAFETY: the caller's buffer, or the start of it.
        unsafe { syscall(libc::SYS_write, file, bytes, extent.of(length)) }
    }) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(file: c_int, parts: *const iovec, count: c_int) -> isize {
    // SAFETY: the caller's buffers.
    forward("write", path_of(file), |_| unsafe { syscall(libc::SYS_writev, file, parts, count) })
        as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    file: c_int,
    bytes: *const c_void,
    length: usize,
    offset: off64_t,
) -> isize {
    forward("write", path_of(file), |extent| {
        // SAFETY: the caller's buffer, or the start of it.
        unsafe { syscall(libc::SYS_pwrite64, file, bytes, extent.of(length), offset) }
    }) as isize
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate64(file: c_int, length: off64_t) -> c_int {
    // SAFETY: it takes no pointer.
    forward("resize", path_of(file), |_| unsafe { syscall(libc::SYS_ftruncate, file, length) })
        as c_int
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    match disk::holding(path_of(file)) {
        Some((disk, path)) => to_c(disk.sync(&path).map(|()| 0)) as c_int,
        // SAFETY: it takes no pointer.
        None => unsafe { syscall(libc::SYS_fsync, file) as c_int },
    }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    fsync(file)
}

/// In C, `mode` is a variadic argument, which Linux's calling conventions pass as a fixed one.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(name: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    let changes = flags & (libc::O_CREAT | libc::O_TRUNC) != 0;
    // SAFETY: the caller's C string.
    let path = unsafe { path_at(AT_FDCWD, name) }.filter(|_| changes);
    // SAFETY: the same.
    forward("create", path, |_| unsafe { syscall(libc::SYS_openat, AT_FDCWD, name, flags, mode) })
        as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkdir(name: *const c_char, mode: mode_t) -> c_int {
    // SAFETY: the caller's C string.
    unsafe {
        forward("mkdir", path_at(AT_FDCWD, name), |_| {
            syscall(libc::SYS_mkdirat, AT_FDCWD, name, mode)
        }) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn renameat(
    old_folder: c_int,
    old: *const c_char,
    new_folder: c_int,
    new: *const c_char,
) -> c_int {
    // SAFETY: the caller's C strings.
    unsafe {
        forward("rename to", path_at(new_folder, new), |_| {
            syscall(libc::SYS_renameat2, old_folder, old, new_folder, new, 0)
        }) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(old: *const c_char, new: *const c_char) -> c_int {
    // SAFETY: the caller's C strings.
    unsafe { renameat(AT_FDCWD, old, AT_FDCWD, new) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlinkat(folder: c_int, name: *const c_char, flags: c_int) -> c_int {
    // SAFETY: the caller's C string.
    let path = unsafe { path_at(folder, name) };
    if flags & AT_REMOVEDIR != 0
        && let Some((disk, path)) = disk::holding(path.clone())
    {
        return to_c(disk.remove_folder(&path).map(|()| 0)) as c_int;
    }
    // SAFETY: the same.
    forward("unlink", path, |_| unsafe { syscall(libc::SYS_unlinkat, folder, name, flags) })
        as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(name: *const c_char) -> c_int {
    // SAFETY: the caller's C string.
    unsafe { unlinkat(AT_FDCWD, name, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rmdir(name: *const c_char) -> c_int {
    // SAFETY: the caller's C string.
    unsafe { unlinkat(AT_FDCWD, name, AT_REMOVEDIR) }
}
