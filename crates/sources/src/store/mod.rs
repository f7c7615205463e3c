//! Where files live: the local disk, S3, Azure, Google Cloud Storage or HDFS. `docs/stores.md` is the manual.
//!
//! Every access to storage goes through a [`Location`], an [`InputFile`] or an [`OutputFile`], and may block.
//! Credentials come from the `Config` that a location was made with, and from nowhere else but the environment.

mod azure;
mod client;
mod disk;
mod files;
mod gcs;
mod hadoop;
mod hadoop_calls;
mod input;
mod location;
mod output;
mod overlay;
mod ranges;
mod remote;
mod s3;
#[cfg(test)]
mod tests;
mod threads;

pub use crate::journal::is_vacant;
pub use files::{Entry, copy_files, delete_files};
pub use hadoop::{configured, is_credential, refuse_credentials};
pub use hadoop_calls::Call;
pub use input::{InputFile, InputReader, Opener};
pub use location::{Location, percent_escape};
pub use output::{Closing, OutputFile};
pub use threads::each;
pub(crate) use threads::each_at;

favilla_common::conditions! {
    access_denied(path: Text, reason: Text) = Spark, "FAVILLA_STORAGE_ERROR.ACCESS_DENIED", "58030",
        "The store refused access to {path}: {reason}.";

    no_credentials(store: Text, advice: Text) = IllegalArgument, "FAVILLA_NO_CREDENTIALS", "28000",
        "There are no credentials for {store}. {advice}";

    invalid_store_setting(key: Text, expected: Text) = IllegalArgument, "FAVILLA_INVALID_STORE_SETTING", "22022",
        "The setting {key} must be {expected}.";

    invalid_url(scheme: Text, form: Text) = IllegalArgument, "FAVILLA_INVALID_PATH", "42K05",
        "A URL of the scheme {scheme} has the form {form}. Credentials belong in settings, never in the URL.";

    stored_credential(key: Text) = Analysis, "FAVILLA_STORED_CREDENTIAL", "28000",
        "The catalog does not keep credentials. Set {key} in the session instead of on the table.";
}
