//! Files, folders and pages that the user names, read into a draft.
