//! The most that one import may hold.

use super::error::ImportError;

pub const MAX_IMPORT_BYTES: u64 = 512 << 20;
pub const MAX_IMPORT_MESSAGES: usize = 500_000;

pub(super) fn check_size(bytes: u64) -> Result<(), ImportError> {
    if bytes > MAX_IMPORT_BYTES {
        let cause = format!("it is over the limit of {} MiB", MAX_IMPORT_BYTES >> 20);
        return Err(ImportError::new(cause, "split it into smaller conversations"));
    }
    Ok(())
}

pub(super) fn check_count(messages: usize) -> Result<(), ImportError> {
    if messages > MAX_IMPORT_MESSAGES {
        let cause = format!("it has more than {MAX_IMPORT_MESSAGES} messages");
        return Err(ImportError::new(cause, "split it into smaller conversations"));
    }
    Ok(())
}
