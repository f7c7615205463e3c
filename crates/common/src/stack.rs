//! Keeps recursion over huge plans from overflowing the stack.

/// The stack size of our threads. Library code recurses over plans without growing the stack,
/// and untouched stack costs only address space.
pub const THREAD_STACK_BYTES: usize = 256 << 20;

/// Runs one level of a recursion, on a new stack segment if little is left of this one.
pub fn grow<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 8 << 20, level)
}
