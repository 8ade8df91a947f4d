//! An inter-process lock, which the operating system releases if the owning process is killed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

/// An attempt fails if the previous owner releases the lock between `open` and `try_lock`.
const MAX_ATTEMPTS: usize = 8;

/// An exclusive lock on an empty file, which exists only while the lock is held.
pub struct FileLock {
    path: PathBuf,
    file: File,
}

impl FileLock {
    /// Creates and locks `path`. Returns `None` if it is already locked.
    pub fn try_acquire(path: PathBuf) -> io::Result<Option<Self>> {
        for _ in 0..MAX_ATTEMPTS {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            // Any other error comes from a network file system that has no locks.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                break;
            }
            if file.metadata()?.len() == 0 {
                return Ok(Some(Self { path, file }));
            }
        }
        Ok(None)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // A process that opened the file before its removal can still lock it, while a third
        // creates a new one. A nonzero length marks this file as stale, so `try_acquire` retries.
        if fs::remove_file(&self.path).is_ok() {
            let _ = self.file.set_len(1);
        }
    }
}
