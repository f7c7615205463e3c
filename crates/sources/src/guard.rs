//! The boundary around decoders of untrusted bytes. The libraries that we build on may panic on a damaged file.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use favilla_common::Error;

use crate::errors::damaged;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic of `decode` into the reason why its input cannot be read. It is not logged, since it is no crash.
pub fn without_panic<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    let outer = IS_DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(outer);
    outcome.map_err(|panic| {
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("its content is malformed ({})", detail.unwrap_or("no detail"))
    })
}

/// As [`without_panic`], with the error of a damaged file, to which the scan adds the file's name.
pub(crate) fn guarded<T, E: From<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    without_panic(decode).unwrap_or_else(|reason| Err(damaged(reason).into()))
}
